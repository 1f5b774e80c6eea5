//! What stands in for `guard` on systems other than Linux. A script runs there only if both its
//! writes and its network are allowed.

use crate::kit::Kit;
use crate::process::{self, Limits};
use anyhow::Result;
use record::script::{Caveat, Ending};
use std::process::Command;

pub type Settings = ();

pub struct Guard {
    pub settings: Settings,
}

impl Guard {
    pub fn new(_: &mut Kit, _: bool, _: bool) -> Result<Self> {
        Ok(Self { settings: () })
    }

    pub fn run(
        &self,
        command: Command,
        watch: &dyn process::Progress,
        limits: Limits<'_>,
    ) -> Result<(process::Ending, String)> {
        process::run_with(command, Command::spawn, watch, limits)
    }

    pub fn caveats(&self) -> Vec<Caveat> {
        Vec::new()
    }

    pub fn rule_out(&self, _: &Ending, _: &std::path::Path) -> Result<()> {
        Ok(())
    }

    pub fn check_for_room(&self) -> Result<()> {
        Ok(())
    }
}
