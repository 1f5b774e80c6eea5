//! What stands in for `guard` and `warm` on systems other than Linux.

/// A script runs unguarded there, and only if both its writes and its network are allowed.
pub mod guard {
    use crate::run::pytorch::kit::Kit;
    use anyhow::Result;
    use record::script::{Caveat, Ending};
    use std::process::{Child, Command};

    pub type Settings = ();

    pub struct Guard {
        pub settings: Settings,
    }

    impl Guard {
        pub fn new(_: &mut Kit, _: bool, _: bool) -> Result<Self> {
            Ok(Self { settings: () })
        }

        pub fn spawn(&self, command: &mut Command) -> std::io::Result<Child> {
            command.spawn()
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
}

/// The PyTorch track refuses to start there.
#[allow(dead_code)]
pub mod warm {
    use crate::run::process::{Ending, Limits};
    use std::process::Command;

    pub struct Job<'a> {
        pub folder: &'a std::path::Path,
        pub arguments: &'a [&'a str],
        pub confinement: Option<sandbox::Confinement>,
    }

    pub fn start_one(_: Command) {}

    pub fn dismiss_all() {}

    pub fn run(_: Command, _: &Job<'_>, _: Limits<'_>) -> anyhow::Result<(Ending, String)> {
        anyhow::bail!(crate::run::pytorch::NEEDS_LINUX)
    }
}
