//! What `fit --vary` takes: a name, and the whole numbers that may stand for it.

use std::str::FromStr;

/// So that a value times any size is still exact as a float.
const HIGHEST: u64 = 1 << 40;

#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub name: String,
    pub low: u64,
    /// The last of the values.
    pub high: u64,
    pub step: u64,
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "expected NAME=LOW..HIGH in whole numbers, as in `batch=1..512`, or `length=256..8192:256` for multiples";
        let (name, numbers) = text.split_once('=').ok_or(form)?;
        let name = name.trim().trim_start_matches('{').trim_end_matches('}');
        let (ends, step) = numbers.split_once(':').unwrap_or((numbers, "1"));
        let (low, high) = ends.split_once("..").ok_or(form)?;
        let number = |text: &str| text.trim().replace('_', "").parse::<u64>().map_err(|_| form);
        let (low, high, step) =
            (number(low)?, number(high.trim_start_matches('='))?, number(step)?);
        if name.is_empty() || step == 0 {
            return Err(form.to_owned());
        } else if low > high {
            return Err(format!("the lower end comes first, as in `{name}={high}..{low}`"));
        } else if high > HIGHEST {
            return Err(format!("the upper end can be {HIGHEST} at most"));
        }
        Ok(Self { name: name.to_owned(), low, high: high - (high - low) % step, step })
    }
}

impl Range {
    /// As it stands in the job's arguments.
    pub fn placeholder(&self) -> String {
        format!("{{{}}}", self.name)
    }

    pub fn fill(&self, words: &[String], value: u64) -> Vec<String> {
        words.iter().map(|word| word.replace(&self.placeholder(), &value.to_string())).collect()
    }

    /// The largest of its values that is no larger than this, or else the lowest.
    pub fn round_down(&self, number: u64) -> u64 {
        let number = number.clamp(self.low, self.high);
        number - (number - self.low) % self.step
    }

    pub fn after(&self, value: u64) -> Option<u64> {
        value.checked_add(self.step).filter(|&next| next <= self.high)
    }

    pub fn before(&self, value: u64) -> Option<u64> {
        value.checked_sub(self.step).filter(|&previous| previous >= self.low)
    }
}
