//! `handout`: writes or updates a students' copy.

use crate::class::handout::{self, Ledger};
use crate::commands::arguments::HandoutArguments;
use crate::course::words::command;
use crate::course::{Language, Workbook};
use analysis::render::{Tone, count};
use anyhow::{Result, bail};
use files::shown;
use profiler::commands::console;

pub fn run(
    workbook: &Workbook,
    arguments: &HandoutArguments,
    track: Option<&'static Language>,
) -> Result<bool> {
    let dir = &arguments.dir;
    if !dir.exists() && dir.to_str().is_some_and(|name| name.parse::<u8>().is_ok()) {
        bail!(
            "{} looks like an exercise. The folder comes first, as in `{}`.",
            shown(dir),
            command("handout ../week1 1 2")
        );
    }
    let mut ledger = Ledger::open(dir)?;
    if arguments.explicit_hints || arguments.no_explicit_hints {
        ledger.explicit_hints = arguments.explicit_hints;
    }
    let handout =
        handout::write(workbook, ledger, &workbook.select_on_any_track(&arguments.names)?, track)?;

    let mut lines = Vec::new();
    for name in &handout.kept {
        lines.push(Tone::Plain.line(format!("kept as edited: {name}")));
    }
    if let Some(backup) = &handout.backup {
        let text = format!("Edited files of the earlier release are in {}", shown(backup));
        lines.push(Tone::Plain.line(text));
    }
    let exercises = count(handout.exercises, "exercise");
    let written = count(handout.written, "file");
    lines.push(
        Tone::Good
            .line(format!("{} has {exercises} and no answers; {written} written.", shown(dir))),
    );
    console::print(&lines)?;
    Ok(true)
}
