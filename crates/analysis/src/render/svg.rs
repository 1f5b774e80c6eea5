//! Memory curves as inline SVG, for the book and the report.
//!
//! Text and axes take the page's own colour, so a plot suits any theme. Each curve has a dash
//! pattern of its own, so none depends on telling colours apart.

use super::markup::escape;
use record::chart::{self, Panel};

const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 240.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = 372.0;
const END: f64 = 402.0;
const TOP: f64 = 46.0;
const BOTTOM: f64 = 204.0;

#[derive(Clone, Copy)]
pub struct Pen {
    colour: &'static str,
    dashes: &'static str,
    width: f64,
    opacity: f64,
}

/// Broad and pale, since it often lies exactly under one of the others.
pub const YOURS: Pen = Pen { colour: "#2f86d0", dashes: "none", width: 7.0, opacity: 0.5 };
pub const BUGGY: Pen = Pen { colour: "#d9622b", dashes: "8 4", width: 2.0, opacity: 1.0 };
pub const FIXED: Pen = Pen { colour: "#1a9a76", dashes: "2 3", width: 2.0, opacity: 1.0 };
const BUDGET: Pen = Pen { colour: "currentColor", dashes: "10 3 2 3", width: 1.0, opacity: 1.0 };

impl Pen {
    fn stroke(self) -> String {
        let Self { colour, dashes, width, opacity } = self;
        format!(
            r#"fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}" opacity="{opacity}""#
        )
    }
}

fn label(svg: &mut String, x: f64, y: f64, anchor: &str, text: &str) {
    *svg +=
        &format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escape(text));
}

pub struct Series {
    pub pen: Pen,
    pub panel: Panel,
    pub death: Option<Death>,
}

/// Where a run ran out of memory.
#[derive(Clone, Copy)]
pub struct Death {
    /// Otherwise it was during the last step that began.
    pub is_after_the_steps: bool,
    pub level: u64,
    pub request: Option<u64>,
}

impl Death {
    fn wanted(self) -> u64 {
        self.level + self.request.unwrap_or(0)
    }
}

pub struct Plot<'a> {
    pub title: &'a str,
    /// Otherwise the values are a count.
    pub is_in_bytes: bool,
    pub series: Vec<Series>,
    pub budget: Option<u64>,
    /// For a plot over time, and not over steps.
    pub duration: Option<&'a str>,
}

/// From steps and values to places in the picture.
struct Axes {
    steps: usize,
    /// The bytes in the unit of the three that follow.
    scale: f64,
    low: f64,
    high: f64,
    tick: f64,
}

impl Axes {
    fn x(&self, step: f64) -> f64 {
        LEFT + step.max(0.0) / self.steps as f64 * (RIGHT - LEFT)
    }

    fn y(&self, value: u64) -> f64 {
        self.y_in_units(value as f64 / self.scale)
    }

    fn y_in_units(&self, value: f64) -> f64 {
        (BOTTOM - (value - self.low) / (self.high - self.low) * (BOTTOM - TOP)).min(BOTTOM)
    }
}

/// These plots on one scale, and on one line of text.
pub fn side_by_side(mut plots: Vec<Plot<'_>>) -> String {
    for plot in &mut plots {
        // One point makes no line, and the legend must not list what is not there.
        plot.series.retain(|series| series.panel.levels.len() > 1 || series.death.is_some());
    }
    let panels = Vec::from_iter(plots.iter().flat_map(Plot::panels));
    let range = chart::range(&panels, plots.iter().filter_map(Plot::highest_mark).max());
    let drawn: String = plots.iter().map(|plot| plot.draw_between(range)).collect();
    let grid =
        "display:grid;gap:8px;grid-template-columns:repeat(auto-fit,minmax(min(100%,280px),1fr))";
    if plots.len() > 1 { format!(r#"<div style="{grid}">{drawn}</div>"#) } else { drawn }
}

impl Plot<'_> {
    /// On one line of text.
    pub fn draw(self) -> String {
        side_by_side(vec![self])
    }

    fn panels(&self) -> Vec<Panel> {
        self.series.iter().map(|series| series.panel.clone()).collect()
    }

    /// What the axis must reach besides the curves.
    fn highest_mark(&self) -> Option<u64> {
        let deaths = self.series.iter().filter_map(|series| series.death);
        deaths.map(Death::wanted).max().max(self.budget)
    }

    fn draw_between(&self, (low, high): (u64, u64)) -> String {
        let panels = self.panels();
        let (scale, unit) = if self.is_in_bytes { record::unit_for(high) } else { (1, "count") };
        let [low, high] = [low, high].map(|value| value as f64 / scale as f64);
        let tick = round_step((high - low) / 4.0);
        let longest = panels.iter().map(|panel| panel.levels.len()).max().unwrap_or(0);
        let axes = Axes {
            steps: longest.saturating_sub(1).max(1),
            scale: scale as f64,
            low: (low / tick).floor() * tick,
            high: (high / tick).ceil() * tick,
            tick,
        };

        let across = if self.duration.is_some() { "time" } else { "step" };
        let names = Vec::from_iter(panels.iter().map(|panel| panel.title.as_str()));
        let mut svg = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{}" fill="currentColor" font-size="12" font-family="sans-serif" style="width:100%;max-width:560px">"#,
            escape(&format!("{} by {across}: {}", self.title, names.join(", ")))
        );
        label(&mut svg, 2.0, 13.0, "start", &format!("{} ({unit})", self.title));
        label(&mut svg, (LEFT + RIGHT) / 2.0, BOTTOM + 31.0, "middle", across);
        draw_grid(&mut svg, &axes, self.duration);
        self.series.iter().for_each(|series| draw_series(&mut svg, &axes, series));
        let mut legend = Vec::from_iter(self.series.iter().map(|series| series.pen).zip(names));
        if let Some(budget) = self.budget {
            svg +=
                &format!(r#"<path d="M{LEFT} {:.1}H{END}" {}/>"#, axes.y(budget), BUDGET.stroke());
            legend.push((BUDGET, "budget"));
        }
        draw_legend(&mut svg, &legend);
        svg + "</svg>"
    }
}

fn draw_grid(svg: &mut String, axes: &Axes, duration: Option<&str>) {
    let Axes { steps, low, high, tick, .. } = *axes;
    let decimals = (-tick.log10()).ceil().max(0.0) as usize;
    for index in 0..=((high - low) / tick).round() as u32 {
        let value = low + f64::from(index) * tick;
        let y = axes.y_in_units(value);
        *svg += &format!(r#"<path d="M{LEFT} {y:.1}H{END}" stroke="currentColor" opacity="0.2"/>"#);
        label(svg, LEFT - 5.0, y + 4.0, "end", &format!("{value:.decimals$}"));
    }
    if let Some(duration) = duration {
        label(svg, LEFT, BOTTOM + 15.0, "middle", "0");
        label(svg, RIGHT, BOTTOM + 15.0, "end", duration);
    } else {
        for step in (0..=steps).step_by(round_step(steps as f64 / 6.0).max(1.0) as usize) {
            label(svg, axes.x(step as f64), BOTTOM + 15.0, "middle", &step.to_string());
        }
    }
    label(svg, END, BOTTOM + 15.0, "middle", "end");
}

/// A panel that has peaks is drawn up to each and down again, as the memory itself went.
fn points_of(panel: &Panel, axes: &Axes) -> Vec<(f64, f64)> {
    let mut points = Vec::new();
    for (step, &level) in panel.levels.iter().enumerate() {
        if let Some(&peak) = panel.peaks.get(step) {
            points.push((axes.x(step as f64 - 0.5), axes.y(peak)));
        }
        points.push((axes.x(step as f64), axes.y(level)));
    }
    // A run that stopped early is not joined to its end.
    if let Some((level, peak)) = panel.end.filter(|_| panel.levels.len() > axes.steps) {
        if peak > 0 {
            points.push(((RIGHT + END) / 2.0, axes.y(peak)));
        }
        points.push((END, axes.y(level)));
    }
    points
}

fn polyline(points: &[(f64, f64)], pen: Pen) -> String {
    let points = Vec::from_iter(points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")));
    format!(r#"<polyline points="{}" {}/>"#, points.join(" "), pen.stroke())
}

fn draw_series(svg: &mut String, axes: &Axes, Series { pen, panel, death }: &Series) {
    let mut points = points_of(panel, axes);
    if let Some(death) = *death {
        let last = panel.levels.len().saturating_sub(1) as f64;
        let x = if death.is_after_the_steps { (RIGHT + END) / 2.0 } else { axes.x(last - 0.5) };
        points.retain(|point| point.0 < x);
        points.push((x, axes.y(death.level)));
        draw_death(svg, axes, x, death, pen.colour);
    }
    *svg += &polyline(&points, *pen);
}

/// A line up by the request that failed, to a cross.
fn draw_death(svg: &mut String, axes: &Axes, x: f64, death: Death, colour: &str) {
    let (from, to) = (axes.y(death.level), axes.y(death.wanted()));
    *svg += &format!(
        r#"<path class="death" d="M{x:.1} {from:.1}V{to:.1}m-5 -5l10 10m0 -10l-10 10" stroke="{colour}" stroke-width="2"/>"#
    );
    let request = death.request.map(|bytes| format!("{} refused", record::format_bytes(bytes)));
    let (x, anchor) = if x > WIDTH / 2.0 { (x - 9.0, "end") } else { (x + 9.0, "start") };
    label(svg, x, (to - 3.0).max(TOP), anchor, request.as_deref().unwrap_or("died here"));
}

fn draw_legend(svg: &mut String, legend: &[(Pen, &str)]) {
    // Where the names are long, the legend is set smaller, so that it stays on its line.
    let room = |name: &str| 36.0 + 6.4 * name.chars().count() as f64;
    let squeeze = ((WIDTH - 2.0) / legend.iter().map(|(_, name)| room(name)).sum::<f64>()).min(1.0);
    *svg += &format!(r#"<g transform="translate(2 31) scale({squeeze:.2})">"#);
    let mut x = 0.0;
    for (pen, name) in legend {
        *svg += &format!(r#"<path d="M{x:.1} -4h24" {}/>"#, pen.stroke());
        label(svg, x + 28.0, 0.0, "start", name);
        x += room(name);
    }
    *svg += "</g>";
}

/// The shape of a curve beside the fixed one, with no figures, small enough for a table's cell.
///
/// It also returns whether the axis is cut, as it is for a slow leak that would otherwise look flat.
pub fn sparkline(Series { panel, death, .. }: &Series, fixed: &Panel) -> (String, bool) {
    let (low, high) = chart::range(&[panel.clone(), fixed.clone()], death.map(Death::wanted));
    let steps = panel.levels.len().max(fixed.levels.len()).saturating_sub(1).max(1);
    let axes = Axes { steps, scale: 1.0, low: low as f64, high: high as f64, tick: 1.0 };
    let mut points = points_of(panel, &axes);
    if let Some(death) = death {
        let last = axes.x(panel.levels.len() as f64 - 1.0);
        points.retain(|point| point.0 < last);
        points.push((last, axes.y(death.wanted())));
    }
    let svg = format!(
        r#"<svg class="spark" viewBox="{} {} {} {}" aria-hidden="true"><path d="M{LEFT} {TOP}V{BOTTOM}H{END}" fill="none" stroke="currentColor" stroke-width="3" opacity="0.4"/>{}{}</svg>"#,
        LEFT - 8.0,
        TOP - 8.0,
        END - LEFT + 16.0,
        BOTTOM - TOP + 16.0,
        polyline(&points_of(fixed, &axes), Pen { dashes: "none", width: 3.0, ..FIXED }),
        polyline(&points, Pen { dashes: "none", width: 6.0, ..BUGGY })
    );
    (svg, low > 0)
}

/// The least of 1, 2 or 5 times a power of ten that is at least `rough`.
fn round_step(rough: f64) -> f64 {
    let power = 10_f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|step| *step >= rough)
        .unwrap_or(10.0 * power)
}
