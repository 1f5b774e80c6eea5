//! TODO
pub fn run(job: &super::job::Job, as_json: bool) -> anyhow::Result<bool> {
    todo!()
}
