//! The book's guide, followed as its reader would.

use crate::project::{Project, repository};
use needs::needs;
use std::fs;

/// Each line that it quotes is still printed.
#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn its_examples_are_current() {
    let read = |path| fs::read_to_string(repository().join("book/src").join(path)).unwrap();
    let (project, guide) = (Project::new(), read("your-own-job.md"));
    project.write("gpt.py", read("jobs/gpt.py"));
    let examples = Vec::from_iter(guide.split("$ leaklings ").skip(1));
    assert!(examples.len() >= 5);
    for example in examples {
        let (arguments, rest) = example.split_once('\n').unwrap();
        if arguments.contains("--baseline") {
            let loss = "    loss = F.cross_entropy(model(tokens)";
            let named = "    logits = model(tokens)\n    loss = F.cross_entropy(logits";
            project.write("gpt.py", read("jobs/gpt.py").replace(loss, named));
        }
        let printed = project.run(&arguments.replace('\'', "")).stdout;
        for line in rest.lines().take_while(|line| *line != "```").filter(|line| *line != "…") {
            assert!(printed.contains(line), "no {line:?} in:\n{printed}");
        }
    }
}
