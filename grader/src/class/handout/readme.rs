//! What a student reads first.

use crate::course::{Exercise, Language, PYTORCH, RUST};

const NEEDS_PYTORCH: &str = "It needs Linux or WSL, and offers to install PyTorch.";
const ONLY_TO_BUILD: &str = "Rust only builds the grader: you need not know any.";

/// `track` is the one that the first command takes.
pub fn of_a_handout(track: &Language, exercises: &[Exercise]) -> String {
    let has = |language| exercises.iter().any(|exercise| exercise.version(language).is_some());
    let in_python =
        format!("The exercises are in Python, on a simulated GPU. {NEEDS_PYTORCH} {ONLY_TO_BUILD}");
    let tracks = match (has(&RUST), has(&PYTORCH)) {
        (false, _) => in_python,
        (true, false) => "The exercises are in Rust.".to_owned(),
        (true, true) if *track == PYTORCH => {
            format!("{in_python}\nTo do them in Rust, add `-- --track rust`.")
        }
        (true, true) => format!(
            "To do the exercises in Python, run `cargo run -p grader -- --track pytorch`. {NEEDS_PYTORCH}"
        ),
    };
    include_str!("../../../templates/handout-README.md").replace("TRACKS", &tracks)
}

/// `track` is Rust for any paper that has it.
pub fn of_an_exam(track: &Language, has_points_for_each_fault: bool) -> String {
    let tracks = match *track == RUST {
        true => "If the exercise has a `pytorch/` folder, you may fix that in place of `src/`: run `cargo run -p grader -- --track pytorch`.".to_owned(),
        false => format!("The program is in Python, on a simulated GPU. {NEEDS_PYTORCH} {ONLY_TO_BUILD}"),
    };
    let points = match has_points_for_each_fault {
        true => {
            "The verdict `fixed` earns all the points. One mended fault earns half, if the results are right and no cost is over its budget."
        }
        false => "The points are yours when the verdict is `fixed`.",
    };
    include_str!("../../../templates/exam-README.md")
        .replace("TRACKS", &tracks)
        .replace("POINTS", points)
}
