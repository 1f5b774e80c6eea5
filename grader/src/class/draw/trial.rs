//! Runs a plan, to record its references and to see that each of its faults counts.

use super::plan::Plan;
use super::signs::{Fault, Sign};
use super::written;
use crate::class::{bless, soundness};
use crate::course::case::{Case, Change};
use crate::course::{Exercise, LANGUAGES, Language, Manifest, Reference, Source, Workbook};
use crate::judge::{self, Standard};
use crate::run::{Job, Options, Program, Runner};
use analysis::findings::{Counter, Finding, Verdict};
use anyhow::Result;
use profiler::DeviceChoice;
use record::{Curve, DEFAULT_SEED};

/// A fix may peak above the solution by this many bytes, or by this share if that is more.
const ROOM: u64 = 1 << 20;
const SHARE: u64 = 4;

/// One for each track on which some case is drawn.
pub struct Runners(Vec<(Workbook, Runner)>);

impl Runners {
    /// For `count` draws at a time. References are the same on any device, so they use the CPU.
    pub fn new(
        workbook: &Workbook,
        options: &Options,
        cases: &[Case],
        count: usize,
    ) -> Result<Self> {
        let options = Options { device: DeviceChoice::Cpu, ..options.clone() };
        let runner = |language| {
            let workbook = workbook.in_language(language);
            let runner = Runner::new(&workbook, &options)?.shared_by(count);
            Ok((workbook, runner))
        };
        let is_used =
            |language: &&Language| cases.iter().any(|case| case.languages.contains(language));
        LANGUAGES.into_iter().filter(is_used).map(runner).collect::<Result<_>>().map(Self)
    }

    pub fn first(&self) -> &Runner {
        &self.0[0].1
    }

    pub(super) fn workbook(&self) -> &Workbook {
        &self.0[0].0
    }

    fn of(&self, case: &Case) -> impl Iterator<Item = (&'static Language, &Runner)> {
        let all = self.0.iter().map(|(workbook, runner)| (workbook.language, runner));
        all.filter(|(language, _)| case.languages.contains(language))
    }
}

pub struct Recorded {
    pub budget: u64,
    pub versions: Vec<Version>,
}

impl Recorded {
    pub fn hides_a_fault(&self) -> bool {
        self.versions.iter().flat_map(|version| &version.faults).any(|fault| fault.signs.is_empty())
    }
}

pub struct Version {
    pub starter: Source,
    pub solution: Source,
    pub reference: Reference,
    /// Where there are several faults, the verdict that each gets alone.
    pub alone: Vec<Verdict>,
    /// Where there are two, how each shows.
    pub faults: Vec<Fault>,
}

/// A run of the solution with one fault.
struct Alone {
    curve: Curve,
    findings: Vec<Finding>,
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
    for (language, runner) in runners.of(plan.case) {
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
            match run_alone(runner, plan, fault, &exercise, &reference)? {
                Ok(run) => alone.push(run),
                Err(why) => return Ok(Err(why)),
            }
        }
        let standard = Standard { reference: &reference, manifest: &exercise.manifest };
        let mut faults = Vec::new();
        for ((fault, own), other) in plan.faults.iter().zip(&alone).zip(alone.iter().rev()) {
            let sign = |finding| Sign::of(finding, &own.curve, &other.curve, standard);
            let signs = own.findings.iter().filter_map(sign).collect();
            faults.push(Fault { name: fault.name.clone(), track: language.name.to_owned(), signs });
        }
        let alone = alone.iter().map(|run| run.findings[0].verdict).collect();
        versions.push(Version { starter, solution, reference, alone, faults });
    }
    Ok(Ok(Recorded { budget: budget.expect("a case has a program"), versions }))
}

/// The solution with this one fault must fail, and for its memory alone.
fn run_alone(
    runner: &Runner,
    plan: &Plan<'_>,
    fault: &Change,
    exercise: &Exercise,
    reference: &Reference,
) -> Result<Result<Alone, String>> {
    let language = exercise.language;
    let source = plan.case.changed(&plan.solution(language)?, &[fault])?;
    let run = runner.run(Job::new(exercise, &source))?;
    let standard = Standard { reference, manifest: &exercise.manifest };
    Ok(match soundness::starter(&run, standard, language) {
        Ok(()) => {
            Ok(Alone { findings: judge::findings(&run, Some(standard)), curve: run.record.curve })
        }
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
        for ((language, runner), version) in runners.of(case).zip(versions) {
            let exercise = unwritten(&plan, language, "case", budget)?;
            // These costs are the first fault's. A draw's starter has the costs of its own faults.
            let reference = Reference { costs: None, ..version.reference };
            for fault in &case.faults[1..] {
                if let Err(why) = run_alone(runner, &plan, fault, &exercise, &reference)? {
                    note(why);
                }
            }
        }
    }
    Ok(problems)
}
