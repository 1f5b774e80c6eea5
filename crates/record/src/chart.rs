//! Memory curves drawn with text, side by side on one scale.

use crate::size::unit_for;

pub struct Chart {
    /// What is drawn, such as `allocated`.
    pub counter: String,
    /// Whether the values are bytes. Otherwise they are a count.
    pub bytes: bool,
    pub panels: Vec<Panel>,
    pub budget: Option<u64>,
    /// For a curve over time, how long it lasts. Otherwise it is over steps.
    pub duration: Option<String>,
}

#[derive(Clone)]
pub struct Panel {
    pub title: String,
    /// The level before the first step and after each.
    pub levels: Vec<u64>,
    /// The highest level during each step; empty to leave the peaks out.
    pub peaks: Vec<u64>,
    /// The level and the peak after the last step, if the run got that far.
    pub end: Option<(u64, u64)>,
}

impl Panel {
    /// The level and the peak of each column. The end, set apart, has the last two.
    fn columns(&self, width: usize, samples: usize) -> Vec<Option<(u64, u64)>> {
        let body = width - 3;
        let highest = |values: &[u64], column: usize| {
            let start = column * samples / body;
            values
                .iter()
                .take(((column + 1) * samples / body).max(start + 1))
                .skip(start)
                .max()
                .copied()
        };
        let column =
            |index| Some((highest(&self.levels, index)?, highest(&self.peaks, index).unwrap_or(0)));
        (0..body).map(column).chain([None, self.end, self.end]).collect()
    }
}

impl Chart {
    /// The chart in `rows` rows of at most `width` characters, plus three lines of labels.
    pub fn lines(&self, width: usize, rows: usize) -> Vec<String> {
        let (bottom, top) = range(&self.panels, self.budget);
        let (scale, unit) = if self.bytes { unit_for(top) } else { (1, "") };
        let span = (top - bottom) as f64;
        let decimals = if scale == 1 {
            0
        } else {
            (1.5 - (span / scale as f64).log10()).clamp(0.0, 6.0) as usize
        };
        let label =
            |share: f64| format!("{:.decimals$}", (bottom as f64 + share * span) / scale as f64);
        let margin = label(1.0).len().max(unit.len());
        let panel_width =
            (width.saturating_sub(margin) / self.panels.len()).saturating_sub(3).max(8);
        let samples = self.panels.iter().map(|panel| panel.levels.len()).max().unwrap_or(0).max(1);
        let columns: Vec<_> =
            self.panels.iter().map(|panel| panel.columns(panel_width, samples)).collect();
        let eighths = |value: u64| {
            (value.saturating_sub(bottom) as f64 / span * (rows * 8) as f64).ceil() as usize
        };

        let across = |start: &str, cell: &dyn Fn(usize) -> String| {
            let cells: Vec<_> = (0..self.panels.len()).map(cell).collect();
            format!("{start:>margin$} {}", cells.join("  ")).trim_end().to_owned()
        };
        let mut lines = vec![across(unit, &|panel| {
            format!(" {:panel_width$.panel_width$}", self.panels[panel].title)
        })];
        for row in (0..rows).rev() {
            let on_budget =
                self.budget.is_some_and(|budget| eighths(budget).saturating_sub(1) / 8 == row);
            let draw = |column: &Option<(u64, u64)>| {
                let (level, peak) = column.unwrap_or((0, 0));
                // A curve that lies on the axis still shows as a thin line.
                let least = usize::from(level >= bottom.max(1));
                let filled = eighths(level).max(least).saturating_sub(row * 8).min(8);
                match filled {
                    // A cell that is less than half full has room to show the peak.
                    ..4 if eighths(peak) > row * 8 + filled.max(3) => '░',
                    0 if on_budget => '╌',
                    _ => [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][filled],
                }
            };
            let ticked = row + 1 == rows || row + 1 == rows / 2;
            let start = if ticked { label((row + 1) as f64 / rows as f64) } else { String::new() };
            let axis = if ticked { '┤' } else { '│' };
            lines.push(across(&start, &|panel| {
                [axis].into_iter().chain(columns[panel].iter().map(draw)).collect()
            }));
        }
        lines.push(across(&label(0.0), &|_| format!("└{}", "─".repeat(panel_width))));
        let steps = self.duration.clone().unwrap_or_else(|| format!("step {}", samples - 1));
        let gap = panel_width.saturating_sub(5);
        lines.push(across("", &|_| format!(" 0{steps:>gap$} end")));
        lines
    }

    /// What the marks mean.
    pub fn legend(&self) -> String {
        let when = if self.duration.is_some() { "over time" } else { "between steps" };
        let mut legend = format!("█ {} {when}", self.counter);
        if self.panels.iter().any(|panel| !panel.peaks.is_empty()) {
            legend += "   ░ peak";
        }
        if let Some(budget) = self.budget {
            legend += &format!("   ╌ budget, {}", crate::format_bytes(budget));
        }
        if range(&self.panels, self.budget).0 > 0 {
            legend += "   (axis cut)";
        }
        legend
    }
}

/// The ends of the axis: from zero, unless a slow leak on a large base would then look flat.
pub fn range(panels: &[Panel], budget: Option<u64>) -> (u64, u64) {
    let values = panels.iter().flat_map(|panel| {
        let end = panel.end.into_iter().flat_map(|(level, peak)| [level, peak]);
        panel.levels.iter().chain(&panel.peaks).copied().chain(end)
    });
    let top = values.chain(budget).max().unwrap_or(0).max(1);
    let settled = panels.iter().flat_map(|panel| panel.levels.iter().skip(1));
    let lowest = settled.min().copied().unwrap_or(0);
    let rise = top - lowest;
    if rise > 0 && rise < top / 4 { (lowest - rise / 8, top) } else { (0, top) }
}
