//! Runs a plan, to record its references and to see that each of its faults counts.

use super::plan::Plan;
use super::written;
use crate::class::{bless, soundness};
use crate::course::case::{Case, Change};
use crate::course::{Exercise, Language, Manifest, PYTORCH, RUST, Reference, Source, Workbook};
use crate::judge::{self, Standard};
use crate::run::{Job, Options, Program, Runner};
use analysis::findings::{Counter, Verdict};
use anyhow::Result;
use profiler::DeviceChoice;
use record::{Curve, DEFAULT_SEED};

/// A fix may peak above the solution by this many bytes, or by this share if that is more.
const ROOM: u64 = 1 << 20;
const SHARE: u64 = 4;

/// One for each track that is drawn: Rust, and PyTorch too on that track.
pub struct Runners(Vec<(Workbook, Runner)>);

impl Runners {
    pub fn languages_of(workbook: &Workbook) -> Vec<&'static Language> {
        if *workbook.language == PYTORCH { vec![&RUST, &PYTORCH] } else { vec![&RUST] }
    }

    /// For `count` draws at a time. References are the same on any device, so they use the CPU.
    pub fn new(workbook: &Workbook, options: &Options, count: usize) -> Result<Self> {
        let options = Options { device: DeviceChoice::Cpu, ..options.clone() };
        let runner = |language| {
            let workbook = workbook.in_language(language);
            let runner = Runner::new(&workbook, &options)?.shared_by(count);
            Ok((workbook, runner))
        };
        Self::languages_of(workbook).into_iter().map(runner).collect::<Result<_>>().map(Self)
    }

    pub fn first(&self) -> &Runner {
        &self.0[0].1
    }

    pub(super) fn workbook(&self) -> &Workbook {
        &self.0[0].0
    }

    pub(super) fn languages(&self) -> Vec<&'static Language> {
        self.0.iter().map(|(workbook, _)| workbook.language).collect()
    }
}

pub struct Recorded {
    pub budget: u64,
    pub versions: Vec<Version>,
}

pub struct Version {
    pub starter: Source,
    pub solution: Source,
    pub reference: Reference,
    /// Where there are several faults, the verdict that each gets alone.
    pub alone: Vec<Verdict>,
}

fn unwritten(
    plan: &Plan<'_>,
    language: &'static Language,
    slug: &str,
    budget: u64,
) -> Result<Exercise> {
    let manifest = Manifest::parse(&written::manifest(plan, &[language], budget, false)?)?;
    Ok(Exercise::unwritten(slug, manifest, language))
}

/// The usual budget lies between the starter's peak and the solution's, and a large fault would make
/// room in it for a small one. This one depends on the solution alone.
fn budget_for(solution: &Curve) -> u64 {
    let peak = Counter::Allocated.highest(solution, 0);
    let workspace = solution.highest(|sample| sample.device(0).workspace);
    (peak + ROOM.max((peak - workspace) / SHARE)).next_multiple_of(ROOM / 4)
}

/// The inner error says why the plan is unfit, and the outer one is the grader's.
pub fn record(runners: &Runners, plan: &Plan<'_>, slug: &str) -> Result<Result<Recorded, String>> {
    let mut budget = None;
    let mut versions = Vec::new();
    for (Workbook { language, .. }, runner) in &runners.0 {
        let (starter, solution) = (plan.starter(language)?, plan.solution(language)?);
        let unbounded = unwritten(plan, language, slug, u64::from(u32::MAX))?;
        let mut buggy = Program::new(runner, Job::new(&unbounded, &starter))?;
        let mut fixed = Program::new(runner, Job::new(&unbounded, &solution))?;
        // The tracks peak alike, and have one budget between them.
        let limit = match budget {
            Some(limit) => limit,
            None => *budget.insert(budget_for(&fixed.run(DEFAULT_SEED)?.record.curve)),
        };
        let exercise = unwritten(plan, language, slug, limit)?;
        let reference = match bless::sound_reference(&exercise, &mut buggy, &mut fixed)? {
            Ok(reference) => reference,
            Err(why) => return Ok(Err(format!("In {}: {why}", language.title))),
        };
        drop((buggy, fixed));

        let mut alone = Vec::new();
        for fault in plan.faults.iter().filter(|_| plan.faults.len() > 1) {
            match verdict_alone(runner, plan, fault, &exercise, &reference)? {
                Ok(verdict) => alone.push(verdict),
                Err(why) => return Ok(Err(why)),
            }
        }
        versions.push(Version { starter, solution, reference, alone });
    }
    Ok(Ok(Recorded { budget: budget.expect("Rust is always drawn"), versions }))
}

/// The verdict on the solution with this one fault, which must fail for its memory alone.
fn verdict_alone(
    runner: &Runner,
    plan: &Plan<'_>,
    fault: &Change,
    exercise: &Exercise,
    reference: &Reference,
) -> Result<Result<Verdict, String>> {
    let language = exercise.language;
    let source = plan.case.changed(&plan.solution(language)?, &[fault])?;
    let run = runner.run(Job::new(exercise, &source))?;
    let standard = Standard { reference, manifest: &exercise.manifest };
    Ok(match soundness::starter(&run, standard, language) {
        Ok(()) => Ok(judge::findings(&run, Some(standard))[0].verdict),
        Err(why) => {
            let details = run.compiler_message().unwrap_or_default();
            Err(format!("In {}, with {:?} alone: {why}\n{details}", language.title, fault.name))
        }
    })
}

/// All that is wrong with a case. Each fault is tried at the smallest sizes with none of the harmless
/// changes, and at the largest with all of them.
pub fn problems_of(runners: &Runners, case: &Case) -> Result<Vec<String>> {
    let smallest = (vec![0; case.sizes.len()], Vec::new());
    let largest = (
        case.sizes.values().map(|range| range.count() - 1).collect(),
        Vec::from_iter(&case.changes),
    );
    let mut problems = Vec::new();
    for (which, (sizes, changes)) in [("smallest", smallest), ("largest", largest)] {
        let plan = Plan { case, sizes, changes, faults: vec![&case.faults[0]] };
        let mut note = |why: String| problems.push(format!("At the {which} sizes. {why}"));
        let Recorded { budget, versions } = match record(runners, &plan, "case")? {
            Ok(recorded) => recorded,
            Err(why) => {
                note(format!("With {:?} alone. {why}", case.faults[0].name));
                continue;
            }
        };
        for ((Workbook { language, .. }, runner), version) in runners.0.iter().zip(versions) {
            let exercise = unwritten(&plan, language, "case", budget)?;
            for fault in &case.faults[1..] {
                if let Err(why) =
                    verdict_alone(runner, &plan, fault, &exercise, &version.reference)?
                {
                    note(why);
                }
            }
        }
    }
    Ok(problems)
}
