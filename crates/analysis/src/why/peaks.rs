//! The peak on each GPU of each rank, with what holds it.

use super::{Code, Diagnosis, Explanation, Holding, Kind, Source, holdings};
use crate::findings::{Counter, without_reference};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuPeak {
    /// `None` for a job with no ranks, and for one that ran out, of which only the fullest is known.
    pub rank: Option<usize>,
    pub device: usize,
    /// Allocated or, in a snapshot, requested.
    pub bytes: u64,
    pub reserved: u64,
    /// It ran out of memory here, so its real peak is higher.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_short: bool,
    /// The op that was running.
    pub during: Option<Source>,
    /// Empty where they were not captured. That is so on all but a process's fullest GPU.
    pub holders: Vec<Holding>,
}

impl GpuPeak {
    /// `rank 1's GPU 0`, or `GPU 0`.
    pub fn name(&self) -> String {
        let whose = self.rank.map(|rank| format!("rank {rank}'s ")).unwrap_or_default();
        format!("{whose}GPU {}", self.device)
    }

    /// The first of the highest.
    pub fn fullest(peaks: &[Self]) -> Option<&Self> {
        peaks.iter().rev().max_by_key(|peak| peak.bytes)
    }
}

impl Diagnosis {
    /// Empty if the input does not tell: the script failed, or the snapshot has no history.
    pub fn peaks(&self, code: Code<'_>) -> Vec<GpuPeak> {
        let mut peaks = match (self.needed(), &self.ranks) {
            _ if !self.has_run() => Vec::new(),
            (Some(needed), _) => vec![self.peak_at(needed)],
            _ if self.curve.out_of_memory => {
                let highest = self.peak.as_ref().or(self.oom());
                Vec::from_iter(highest.map(|it| GpuPeak { cut_short: true, ..self.peak_at(it) }))
            }
            (None, Some(ranks)) => Vec::from_iter(ranks.all.iter().flat_map(|it| it.peaks.clone())),
            (None, None) => self.peaks_of_the_process(None),
        };
        for peak in &mut peaks {
            peak.during.iter_mut().for_each(|source| source.read_code(code));
            peak.holders.iter_mut().for_each(|holding| holding.read_code(code));
        }
        peaks
    }

    pub(super) fn peaks_of_the_process(&self, rank: Option<usize>) -> Vec<GpuPeak> {
        if self.summary().peak_requested.is_none() {
            return Vec::new();
        }
        let on = |device| {
            let captured = self.peak.as_ref().filter(|it| it.device == device);
            let in_use = |counters: record::Counters| match self.script {
                Some(_) => counters.peak_allocated,
                None => counters.peak_requested,
            };
            GpuPeak {
                rank,
                device,
                bytes: self.curve.highest(|sample| in_use(sample.device(device))),
                reserved: Counter::Reserved.highest(&self.curve, device),
                ..captured.map(|it| self.peak_at(it)).unwrap_or_default()
            }
        };
        let devices = 0..without_reference::devices(&self.curve);
        Vec::from_iter(devices.map(on).filter(|peak| peak.bytes > 0))
    }

    /// The holders of any moment add up to its `bytes`.
    pub fn peak_at(&self, moment: &Explanation) -> GpuPeak {
        let counters = moment.on_device().counters;
        let mut holders = holdings(moment);
        let rounding = counters.allocated.saturating_sub(counters.requested);
        if self.script.is_some() && rounding > 0 {
            holders.push(Holding::overhead(Kind::Rounding, rounding));
        }
        GpuPeak {
            rank: None,
            device: moment.device,
            bytes: holders.iter().map(|it| it.bytes).sum(),
            reserved: counters.reserved.max(counters.peak_reserved),
            cut_short: false,
            during: moment.capture.allocation.as_ref().map(|it| Source::of(&it.origin)),
            holders,
        }
    }
}
