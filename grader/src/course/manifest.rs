//! `exercise.toml`.

use super::toml_file;
use anyhow::Result;
use record::{Size, SizeOrZero};
use serde::Deserialize;
use std::path::Path;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(rename = "format")]
    _format: u32,
    pub title: Text,
    pub chapter: Text,
    pub(super) symptom: Text,
    pub(super) hints: Hints,
    pub points: Points,
    pub minutes: Minutes,
    /// The capacity of each logical device.
    #[serde(default)]
    pub devices: Devices,
    /// Whether the devices are ranks that train one model between them.
    #[serde(default)]
    pub distributed: bool,
    /// The limit on each device's peak, in place of the one worked out from the references.
    pub budget: Option<Size>,
    /// Counters that are judged besides the usual ones.
    #[serde(default)]
    pub judge: Vec<Judged>,
    /// The solution rightly keeps a little more at every step, so `bless` does not call it a leak.
    #[serde(default)]
    pub solution_grows: bool,
    #[serde(default)]
    pub tolerance: Tolerance,
    /// The bytes that a fix may keep in a bounded buffer or cache, in place of the judge's own limit.
    pub may_keep: Option<SizeOrZero>,
    #[serde(default)]
    pub costs: Allowances,
    pub pytorch: Option<Wording>,
}

/// What the PyTorch version says in its own words.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    pub(super) symptom: Option<Text>,
    pub(super) hints: Hints,
}

/// For an exercise whose honest fixes round differently. Each is a share, in place of the judge's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    /// How far off a reported result may be.
    #[serde(default, deserialize_with = "share")]
    pub results: Option<f64>,
    /// How far off the first gradient, and the parameters' change, may be.
    #[serde(default, deserialize_with = "share")]
    pub training: Option<f64>,
}

/// What a fix may spend, each in place of the judge's own limit.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allowances {
    /// These three are multiples of the starter's.
    pub arithmetic: Option<Multiple>,
    pub least_arithmetic: Option<Fraction>,
    pub products: Option<Multiple>,
    /// These two are on top of the starter's or the solution's, whichever is more.
    pub extra_traffic: Option<SizeOrZero>,
    pub extra_host_peak: Option<SizeOrZero>,
}

fn share<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    Ok(Some(Share::deserialize(from)?.0))
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Judged {
    Reserved,
    HostHeap,
}

impl Manifest {
    pub fn load(path: &Path) -> Result<Self> {
        toml_file::read_toml(path)
    }

    /// For a text that the grader itself has written.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(toml::from_str(text)?)
    }

    pub fn device_count(&self) -> usize {
        self.devices.0.len()
    }

    pub fn judges(&self, counter: Judged) -> bool {
        self.judge.contains(&counter)
    }

    pub fn capacities(&self) -> Vec<u64> {
        self.devices.0.iter().map(|size| size.0).collect()
    }
}

/// Declares a value that is checked as it is read, so that the error has its line.
macro_rules! checked {
    ($name:ident($inner:ty), |$value:ident| $valid:expr, $expected:literal) => {
        #[derive(Clone, Debug)]
        pub struct $name(pub $inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let $value = <$inner>::deserialize(from)?;
                if $valid { Ok(Self($value)) } else { Err(serde::de::Error::custom($expected)) }
            }
        }
    };
}

checked!(Text(String), |text| !text.trim().is_empty(), "expected some text, not an empty string");
checked!(
    Points(f64),
    |points| (0.0..=1e6).contains(&points),
    "expected points from 0 to a million"
);
checked!(
    Share(f64),
    |share| share > 0.0 && share <= 0.25,
    "expected a share above 0 and up to 0.25, as in 0.02 for 2%"
);
checked!(
    Multiple(f64),
    |times| times >= 1.0,
    "expected a multiple of 1 or more, as in 1.5 for half as much again"
);
checked!(Fraction(f64), |share| (0.0..=1.0).contains(&share), "expected a share from 0 to 1");
checked!(Minutes(i64), |minutes| minutes > 0, "expected a whole number of minutes above zero");
checked!(
    Devices(Vec<Size>),
    |sizes| (1..=8).contains(&sizes.len()),
    "expected one to eight capacities, as in [\"1 GiB\"]"
);
// The course has three for each exercise. A handout may leave the explicit one out, and an exam has none.
checked!(
    Hints(Vec<Text>),
    |hints| hints.len() <= 3,
    "expected up to three hints, from gentle to explicit"
);

impl Default for Devices {
    fn default() -> Self {
        Self(vec![record::DEFAULT_CAPACITY])
    }
}

impl std::fmt::Display for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.0.trim())
    }
}
