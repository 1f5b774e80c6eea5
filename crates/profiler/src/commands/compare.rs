//! TODO
#[derive(clap::Args)]
pub struct Arguments {}
pub fn run(arguments: &Arguments) -> anyhow::Result<bool> {
    todo!()
}
