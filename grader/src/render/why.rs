//! What holds an exercise's memory, in words.

use super::verdict;
use crate::judge::Graded;
use analysis::render::why::{Brief, Room, each_device};
use analysis::render::{Line, Tone, blank};
use analysis::why::Explanation;

/// With as much detail as there is room for.
pub fn lines(graded: &Graded, explanation: Option<&Explanation>, room: Room) -> Vec<Line> {
    let width = room.width;
    let Some(explanation) = explanation else {
        let advice = "There is no memory to explain until the program runs to its end.";
        return [verdict::findings(graded, width), Tone::Plain.wrapped("", advice, width)].concat();
    };
    let opening = match &explanation.finding {
        Some(finding) => Tone::Bad.wrapped("", &finding.message, width),
        None if graded.is_fixed() => vec![Tone::Good.line("Nothing is wrong with the memory.")],
        None => verdict::findings(graded, width),
    };
    let code = &|file: &str, line| graded.source.line(file, line);
    let mut lines =
        Brief { opening, explanation, code, last_step: graded.curve().last_step() }.lines(room);
    if !explanation.each_device.is_empty() {
        lines.push(blank());
        lines.extend(each_device::lines(&explanation.each_device, width));
    }
    lines
}
