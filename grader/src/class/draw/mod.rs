//! Blind exercises, drawn from the cases.

mod deal;
mod plan;
pub mod signs;
mod trial;
mod written;

pub use deal::{Hand, deal};
pub use plan::Dice;
pub use trial::{Runners, problems_of};
pub use written::Drawn;

use crate::course::Workbook;
use crate::course::case::Case;
use crate::render::book;
use anyhow::{Result, bail};
use files::shown;
use plan::Plan;

/// Some pairs of faults edit the same lines, and are passed over. That costs no run.
const MOST_PICKS: usize = 200;
/// So many draws in a row that are unfit mean that a case is broken.
const MOST_UNFIT: usize = 3;

pub enum Pool<'a> {
    /// So many faults of any of these cases.
    Any { cases: &'a [Case], faults: usize },
    /// Two faults that each show beside the other, and so can be marked one by one.
    Dealt(Hand<'a>),
}

pub struct Request<'a> {
    pub pool: Pool<'a>,
    pub slug: &'a str,
    pub with_hints: bool,
}

/// The first pick of these dice that is a sound exercise, and that `is_new` lets through. That is
/// given the digest of a solution.
pub fn draw(
    runners: &Runners,
    request: &Request<'_>,
    mut dice: Dice,
    is_new: impl Fn(String) -> bool,
) -> Result<Drawn> {
    let mut unfit = Vec::new();
    let mut pairs_tried = 0;
    for _ in 0..MOST_PICKS {
        let plan = match &request.pool {
            Pool::Any { cases, faults } => Plan::pick(cases, *faults, &mut dice),
            Pool::Dealt(Hand { case, pairs }) => match pairs.get(pairs_tried) {
                Some(pair) => Plan::with_faults(case, pair.to_vec(), &mut dice),
                None => bail!(
                    "the case {} has no two faults that can be told apart in one curve. Add faults that edit different lines, and that show in different steps or counters.",
                    case.name
                ),
            },
        };
        let Plan { case, sizes, changes, faults } = &plan;
        if !case.can_have(sizes, changes, faults)
            || !is_new(plan.solution(case.languages[0])?.digest())
        {
            continue;
        }
        pairs_tried += 1;
        match trial::record(runners, &plan, request.slug)? {
            Ok(recorded) if matches!(request.pool, Pool::Dealt(_)) && recorded.hides_a_fault() => {
                continue;
            }
            Ok(recorded) => return written::files_of(&plan, &recorded, request),
            Err(why) => unfit.push(format!("{}. {why}", plan.label())),
        }
        if unfit.len() == MOST_UNFIT {
            bail!("{MOST_UNFIT} draws were unfit. `verify --cases` says more.\n{}", unfit[0]);
        }
        let why = unfit[unfit.len() - 1].lines().next().unwrap_or_default();
        runners.workbook().warn(&format!("one draw was unfit, and is passed over: {why}"));
    }
    bail!(
        "the cases give no new draw. Widen the ranges of their sizes, or add faults that edit different lines."
    )
}

pub fn slug_of(seed: u64) -> String {
    format!("mystery_{seed}")
}

/// A short one that the workbook has not had.
pub fn fresh_seed(workbook: &Workbook) -> u64 {
    let is_free = |seed: &u64| workbook.folder_with(&slug_of(*seed)).is_none();
    std::iter::repeat_with(|| 1 + files::random() % 99_999).find(is_free).expect("it never ends")
}

/// Draws an exercise, and adds it to the end of the course.
pub fn add(workbook: &Workbook, runners: &Runners, cases: &[Case], seed: u64) -> Result<()> {
    let slug = slug_of(seed);
    let mut dice = Dice::new(&seed.to_string());
    let faults = 1 + dice.below(2) as usize;
    let request = Request { pool: Pool::Any { cases, faults }, slug: &slug, with_hints: true };
    let Drawn { exercise, solution, .. } = draw(runners, &request, dice, |_| true)?;

    let _lock = workbook.lock()?;
    let workbook = workbook.reopened()?;
    check_is_new(&workbook, seed)?;
    let folder = format!("{:02}_{slug}", workbook.next_number());
    let page = include_str!("../../../templates/mystery.md").replace("SLUG", &slug);
    files::write(&workbook.root.join(book::page_path(&slug)), page)?;
    let write = |parent: &str, tree| {
        let path = workbook.root.join(parent).join(&folder);
        files::write_new_folder(&path, tree, &workbook.state_folder())
    };
    write("solutions", &solution)?;
    write("exercises", &exercise)
}

pub fn check_is_new(workbook: &Workbook, seed: u64) -> Result<()> {
    match workbook.folder_with(&slug_of(seed)) {
        Some(folder) => bail!(
            "the seed {seed} has been drawn, as {}. Leave `--seed` out, or choose another.",
            shown(folder)
        ),
        None => Ok(()),
    }
}
