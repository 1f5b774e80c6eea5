//! Lines of text for the terminal.

use colored::Colorize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The width that printed text is laid out for.
pub const WIDTH: usize = 80;
const NO_BREAK_SPACE: char = '\u{a0}';

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Bad,
    Faint,
    Code,
}

/// One line of output. Its text can hold no control character, so nothing that a program printed
/// or a file contained can move the cursor or recolour the screen.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    text: String,
    tone: Tone,
}

impl Tone {
    pub fn line(self, text: impl AsRef<str>) -> Line {
        Line { text: printable(text.as_ref()), tone: self }
    }

    /// A paragraph, broken between words. Lines after the first hang below `prefix`.
    pub fn wrapped(self, prefix: &str, text: &str, width: usize) -> Vec<Line> {
        let indent = " ".repeat(prefix.width());
        let options = textwrap::Options::new(width)
            .initial_indent(prefix)
            .subsequent_indent(&indent)
            // A path or a command must stay whole, to be copied.
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        let text = with_figures_joined(text);
        let lines = textwrap::wrap(&text, options);
        lines.iter().map(|line| self.line(line.replace(NO_BREAK_SPACE, " "))).collect()
    }
}

/// The words of a text on one line. A figure stays with its unit, as in `30 × 128 KiB`.
fn with_figures_joined(text: &str) -> String {
    let mut joined = String::new();
    for word in text.split_whitespace().map(printable) {
        let unit = word.trim_end_matches([',', '.', ';', ':', ')']);
        let clings = ["×", "B", "KiB", "MiB", "GiB"].contains(&unit) || joined.ends_with('×');
        if !joined.is_empty() {
            joined.push(if clings { NO_BREAK_SPACE } else { ' ' });
        }
        joined += &word;
    }
    joined
}

pub fn blank() -> Line {
    Tone::Plain.line("")
}

impl Line {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn tone(&self) -> Tone {
        self.tone
    }

    /// At most `width` columns of it.
    pub fn cut(&self, width: usize) -> Self {
        if self.text.width() <= width {
            return self.clone();
        }
        let mut used = 1;
        let fits = |c: &char| {
            used += c.width().unwrap_or(0);
            used <= width
        };
        Self { text: self.text.chars().take_while(fits).chain(['…']).collect(), tone: self.tone }
    }

    /// The line in as many pieces as it takes to fit `width`.
    pub fn folded(&self, width: usize) -> Vec<Self> {
        let mut pieces = vec![(String::new(), 0)];
        for c in self.text.chars() {
            let columns = c.width().unwrap_or(0);
            match pieces.last_mut() {
                Some((piece, used)) if *used + columns <= width => {
                    piece.push(c);
                    *used += columns;
                }
                _ => pieces.push((c.to_string(), columns)),
            }
        }
        pieces.into_iter().map(|(text, _)| Self { text, tone: self.tone }).collect()
    }

    /// With colour, unless `NO_COLOR` is set or stdout is not a terminal.
    pub fn painted(&self) -> String {
        let text = self.text.as_str();
        match self.tone {
            Tone::Plain => text.normal(),
            Tone::Heading => text.bold(),
            Tone::Good => text.green(),
            Tone::Bad => text.red(),
            Tone::Faint => text.dimmed(),
            Tone::Code => text.cyan(),
        }
        .to_string()
    }
}

/// The text with tabs as spaces, and other control characters as visible signs.
pub fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(c)).unwrap_or('?'),
        // These reverse the direction of what follows.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ if c.is_control() => '\u{fffd}',
        _ => c,
    };
    text.replace('\t', "    ").chars().map(shown).collect()
}

/// `[####----]`
pub fn bar(done: usize, total: usize, width: usize) -> String {
    let filled = done * width / total.max(1);
    format!("[{}{}]", "#".repeat(filled), "-".repeat(width - filled))
}

/// `1 step`, `2 steps`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The head and the tail of a text, in at most `most` lines.
pub fn excerpt(text: &str, most: usize) -> Vec<Line> {
    let mut lines: Vec<_> = text
        .trim_end()
        .lines()
        .map(|line| Tone::Plain.line(format!("  {line}")).cut(400))
        .collect();
    if lines.len() > most.max(2) {
        let head = (most / 2).max(1);
        let tail = most.saturating_sub(1) / 2;
        lines.splice(
            head..lines.len() - tail,
            [Tone::Faint.line("  [output cut: its head and its tail are shown]")],
        );
    }
    lines
}
