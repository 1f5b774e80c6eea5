//! Blind exercises, drawn from the cases.

mod plan;
mod trial;
mod written;

pub use plan::Dice;
pub use trial::{Runners, problems_of};
pub use written::Drawn;

use crate::course::case::Case;
use crate::course::{LANGUAGES, Workbook};
use crate::render::book;
use anyhow::{Result, bail};
use files::shown;
use plan::Plan;

/// Some pairs of faults edit the same lines, and are passed over. That costs no run.
const MOST_PICKS: usize = 200;
/// So many draws in a row that are unfit mean that a case is broken.
const MOST_UNFIT: usize = 3;

pub struct Request<'a> {
    pub cases: &'a [Case],
    pub slug: &'a str,
    pub faults: usize,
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
    let languages = runners.languages();
    let mut unfit = Vec::new();
    for _ in 0..MOST_PICKS {
        let plan = Plan::pick(request.cases, request.faults, &mut dice);
        // On the tracks that are not drawn too, so that a seed gives the same draw whatever the track.
        let fits = |language| plan.solution(language).is_err() || plan.starter(language).is_ok();
        if !LANGUAGES.into_iter().all(fits) || !is_new(plan.solution(languages[0])?.digest()) {
            continue;
        }
        match trial::record(runners, &plan, request.slug)? {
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
    let request = Request { cases, slug: &slug, faults, with_hints: true };
    let Drawn { exercise, solution } = draw(runners, &request, dice, |_| true)?;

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
