//! TODO
#[derive(clap::Args)]
pub struct Arguments {}
pub fn run(arguments: &Arguments, run: &super::options::RunOptions, frontend: crate::Frontend) -> anyhow::Result<bool> {
    todo!()
}
