//! Memory samples, and the table in which snapshots keep them.

use serde::{Deserialize, Serialize};
use std::fmt::Write;

/// One device's bytes. The peaks are since the sample before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub requested: u64,
    pub allocated: u64,
    pub reserved: u64,
    pub peak_requested: u64,
    pub peak_allocated: u64,
    pub peak_reserved: u64,
    pub workspace: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub devices: Vec<Counters>,
    pub nodes: u64,
    /// It differs between machines, so snapshots leave it out.
    pub host_heap: u64,
}

impl Sample {
    pub fn device(&self, index: usize) -> Counters {
        self.devices.get(index).copied().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// Sample `n` was taken after step `n`, and sample 0 before the first.
    pub samples: Vec<Sample>,
    /// After `train` returned and everything in it was dropped.
    pub end: Option<Sample>,
    /// Whether the run ended for want of device memory.
    pub out_of_memory: bool,
}

const TABLE_FORMAT: u32 = 1;
const COLUMNS: [&str; 10] = [
    "step",
    "device",
    "requested",
    "allocated",
    "reserved",
    "peak_requested",
    "peak_allocated",
    "peak_reserved",
    "workspace",
    "nodes",
];

impl Curve {
    /// Every sample, the end included.
    pub fn all(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().chain(&self.end)
    }

    pub fn highest(&self, counter: impl Fn(&Sample) -> u64) -> u64 {
        self.all().map(counter).max().unwrap_or(0)
    }

    /// The body of a snapshot: a row for each sample and device.
    pub fn to_table(&self) -> String {
        let outcome = if self.out_of_memory { "out_of_memory" } else { "finished" };
        let mut table = format!("format = {TABLE_FORMAT}\noutcome = {outcome}\n");
        let mut add_row = |cells: Vec<String>| {
            let padded = cells.iter().zip(COLUMNS).enumerate().map(|(index, (cell, column))| {
                let width =
                    if (2..9).contains(&index) { column.len().max(10) } else { column.len() };
                format!("{cell:>width$}")
            });
            let _ = writeln!(table, "{}", padded.collect::<Vec<_>>().join(" "));
        };
        add_row(COLUMNS.map(String::from).to_vec());
        for (index, sample) in self.all().enumerate() {
            let step =
                if index < self.samples.len() { index.to_string() } else { "end".to_owned() };
            for (device, c) in (0..).zip(&sample.devices) {
                let (now, peaks) = (
                    [c.requested, c.allocated, c.reserved],
                    [c.peak_requested, c.peak_allocated, c.peak_reserved],
                );
                let numbers = [&[device][..], &now, &peaks, &[c.workspace, sample.nodes]].concat();
                add_row(
                    [step.clone()].into_iter().chain(numbers.iter().map(u64::to_string)).collect(),
                );
            }
        }
        table
    }

    /// Reads [`to_table`](Self::to_table)'s text, which starts on line `first_line` of its file.
    pub fn from_table(table: &str, first_line: usize) -> Result<Self, String> {
        let mut lines =
            (first_line..).zip(table.lines()).filter(|(_, line)| !line.trim().is_empty());
        let mut setting = |name: &str| {
            let (number, line) = lines.next().unwrap_or((first_line, ""));
            let value = line.split_once('=').filter(|(key, _)| key.trim() == name);
            value
                .map(|(_, value)| value.trim())
                .ok_or(format!("line {number} should be `{name} = ...`"))
        };
        match setting("format")?.parse::<u32>() {
            Ok(TABLE_FORMAT) => {}
            Ok(newer @ 2..) => {
                return Err(format!(
                    "its format {newer} is newer than this grader's; update the grader"
                ));
            }
            _ => return Err("its format should be 1".to_owned()),
        }
        let out_of_memory = match setting("outcome")? {
            "finished" => false,
            "out_of_memory" => true,
            other => {
                return Err(format!("the outcome {other:?} should be finished or out_of_memory"));
            }
        };
        if !lines.next().is_some_and(|(_, line)| line.split_whitespace().eq(COLUMNS)) {
            return Err(format!("the columns should be {}", COLUMNS.join(" ")));
        }
        let mut curve = Self { out_of_memory, ..Self::default() };
        for (number, line) in lines {
            curve
                .add_row(line)
                .ok_or(format!("line {number} is not the next row of ten whole numbers"))?;
        }
        let devices =
            curve.end.as_ref().ok_or("it is cut short: the `end` row is missing")?.devices.len();
        if curve.all().any(|sample| sample.devices.len() != devices) {
            return Err("a step lacks the row of one device".to_owned());
        }
        Ok(curve)
    }

    fn add_row(&mut self, line: &str) -> Option<()> {
        let (step, rest) = line.trim().split_once(char::is_whitespace)?;
        let mut cells = rest.split_whitespace();
        let mut number = || cells.next()?.parse::<u64>().ok();
        let device = number()?;
        let counters = Counters {
            requested: number()?,
            allocated: number()?,
            reserved: number()?,
            peak_requested: number()?,
            peak_allocated: number()?,
            peak_reserved: number()?,
            workspace: number()?,
        };
        let nodes = number().filter(|_| cells.next().is_none())?;
        let sample = if step == "end" {
            self.end.get_or_insert_default()
        } else {
            self.samples.extend((device == 0).then(Sample::default));
            let is_next = self.end.is_none()
                && step.parse::<usize>().ok()?.checked_add(1)? == self.samples.len();
            self.samples.last_mut().filter(|_| is_next)?
        };
        sample.nodes = nodes;
        sample.devices.push(counters);
        (sample.devices.len() as u64 - 1 == device).then_some(())
    }
}
