//! A job of several ranks: which one to explain, and what they put on one another's GPUs.

use super::diagnosis::Summary;
use super::question::peak;
use super::{Diagnosis, Explanation, GpuPeak, Input, Question, explain};
use crate::findings::{Counter, Finding, without_reference};
use record::script::Rank;
use record::{Moment, Record};
use std::cmp::Reverse;

pub struct Ranks {
    /// How many the job has.
    pub world: usize,
    /// The one that the rest of the diagnosis is about.
    pub explained: usize,
    /// Those that were run, in their order.
    pub all: Vec<OneRank>,
    /// Each with what holds its memory there, if that was seen.
    pub guests: Vec<(Guest, Option<Explanation>)>,
}

pub struct OneRank {
    pub rank: usize,
    pub device: usize,
    pub summary: Summary,
    pub findings: Vec<Finding>,
    pub verdict: &'static str,
    pub peaks: Vec<GpuPeak>,
}

/// A rank with memory on a GPU that an earlier rank of its machine uses too.
pub struct Guest {
    pub rank: usize,
    pub device: usize,
    pub host: usize,
    /// The most that it has reserved there.
    pub reserved: u64,
    /// Itself, and the ranks that were not run and that it stands for.
    pub count: usize,
}

fn rank_of(record: &Record) -> Option<&Rank> {
    record.script.as_ref()?.rank.as_ref()
}

/// The records are in the order of their ranks.
pub fn guests(records: &[&Record]) -> Vec<Guest> {
    let ranks = Vec::from_iter(records.iter().filter_map(|&it| Some((rank_of(it)?, it))));
    let reserved = |record: &Record, device| Counter::Reserved.highest(&record.curve, device);
    let mut guests = Vec::new();
    for &(own, record) in &ranks {
        let node = |rank: usize| rank / own.on_the_node.max(1);
        let neighbours =
            Vec::from_iter(ranks.iter().filter(|(it, _)| node(it.rank) == node(own.rank)));
        let is_the_last = neighbours.last().is_some_and(|(it, _)| it.rank == own.rank);
        let not_run = own.on_the_node.saturating_sub(neighbours.len());
        for device in
            (0..without_reference::devices(&record.curve)).filter(|&it| reserved(record, it) > 0)
        {
            let host = neighbours.iter().find(|(_, other)| reserved(other, device) > 0);
            if let Some((host, _)) = host.filter(|(host, _)| host.rank != own.rank) {
                let count = if is_the_last { 1 + not_run } else { 1 };
                let reserved = reserved(record, device);
                guests.push(Guest { rank: own.rank, device, host: host.rank, reserved, count });
            }
        }
    }
    guests
}

impl Guest {
    /// When to look at what holds it: between steps, where it has a name, or else at its peak.
    pub fn moment(&self, record: &Record) -> Moment {
        match record.curve.samples.get(1).map(|sample| sample.device(self.device).requested) {
            Some(1..) => Moment::AfterStep { step: 1 },
            _ => peak(&record.curve, Counter::Allocated, self.device),
        }
    }

    pub fn is(&self, record: &Record) -> bool {
        rank_of(record).is_some_and(|it| it.rank == self.rank)
    }
}

impl Diagnosis {
    /// Of the rank that is asked for, or else of the fullest. One that has failed goes before both,
    /// and one with something wrong before the fullest, since a verdict is about the whole job.
    pub fn of_job(name: &str, input: &Input, records: Vec<Record>, asked: Option<usize>) -> Self {
        let world = records.iter().filter_map(rank_of).map(|it| it.world).max();
        let with_holders = |guest: Guest| {
            let record = records.iter().find(|record| guest.is(record)).expect("it is one of them");
            let question =
                Question { finding: None, moment: guest.moment(record), device: guest.device };
            (guest, explain(record, question, &[]))
        };
        let guests =
            Vec::from_iter(guests(&Vec::from_iter(&records)).into_iter().map(with_holders));

        let diagnose = |record: Record| {
            let rank = rank_of(&record).map_or(0, |it| it.rank);
            (rank, Self::new(name.to_owned(), input.clone(), record, None))
        };
        let diagnoses = Vec::from_iter(records.into_iter().map(diagnose));
        let all = Vec::from_iter(diagnoses.iter().map(|(rank, it)| OneRank {
            rank: *rank,
            device: it.device,
            summary: it.summary(),
            findings: it.findings.clone(),
            verdict: it.verdict(),
            peaks: it.peaks_of_the_process(Some(*rank)),
        }));
        let importance = |(rank, it): &(usize, Self)| {
            let has_failed = !it.has_run() || it.curve.out_of_memory;
            let fullness = it.summary().peak_allocated;
            let is_amiss = (!it.findings.is_empty(), it.doubts().next().is_some());
            (has_failed, asked == Some(*rank), is_amiss, fullness, Reverse(*rank))
        };
        let (explained, diagnosis) =
            diagnoses.into_iter().max_by_key(importance).expect("a job has a process");
        Self { ranks: world.map(|world| Ranks { world, explained, all, guests }), ..diagnosis }
    }
}
