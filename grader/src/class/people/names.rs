//! Whether two spellings are of one name. Each system orders a name's words in its own way, and
//! keeps other letters of them.

use unicode_normalization::UnicodeNormalization;

/// What a letter reads as in a file that is not UTF-8.
const UNKNOWN: char = char::REPLACEMENT_CHARACTER;
/// The words of a longer name are compared only in their order: 9 words have 362,880 orders.
const MAX_WORDS: usize = 8;

type Word = Vec<char>;

pub struct Name {
    /// In lower case, without punctuation, and sorted.
    exact: Vec<Word>,
    /// Without accents too, and in their order.
    plain: Vec<Word>,
    /// With only the letters that are ASCII, as in a Canvas quiz's download: `zo` for `Zoë`.
    ascii: Vec<Word>,
}

impl Name {
    pub fn of(text: &str) -> Self {
        let text = String::from_iter(text.nfc());
        let mut exact = words_of(&text);
        exact.sort();
        Self {
            exact,
            // Taken apart, an accent is no letter, and so is dropped.
            plain: words_of(&String::from_iter(text.nfd())),
            ascii: words_of(&text.replace(|c: char| !c.is_ascii() && !c.is_whitespace(), "")),
        }
    }

    pub fn is_blank(&self) -> bool {
        self.plain.is_empty()
    }

    /// `doejane`, for `Doe, Jane` and for `doe_jane`.
    pub fn letters(&self) -> String {
        self.plain.iter().flatten().collect()
    }

    /// The same words with the same accents, in any order.
    pub fn is_exactly(&self, other: &Self) -> bool {
        !self.is_blank() && self.exact == other.exact
    }

    /// The same but for accents, spaces and the order of the words.
    pub fn is_like(&self, other: &Self) -> bool {
        !self.is_blank()
            && (is_spelt_with(&self.plain, &other.plain)
                || is_spelt_with(&other.plain, &self.plain))
    }

    /// Whether this is what remains of `whole` when all but ASCII is dropped. That may be nothing.
    pub fn is_the_ascii_of(&self, whole: &Self) -> bool {
        !whole.is_blank() && is_spelt_with(&self.plain, &whole.ascii)
    }

    pub fn is_mostly_ascii(&self) -> bool {
        2 * length(&self.ascii) > length(&self.plain)
    }

    /// An unknown letter is like any, so a name that has little else is like any name of its length.
    pub fn is_legible(&self) -> bool {
        let unknown = self.plain.iter().flatten().filter(|c| **c == UNKNOWN).count();
        2 * unknown < length(&self.plain)
    }
}

fn words_of(text: &str) -> Vec<Word> {
    // Greek has two small sigmas, and Canvas uses the wrong one at the end of a word.
    let text = text.to_lowercase().replace('ς', "σ");
    let words = text.split(|c: char| c.is_whitespace() || c == ',' || c == '_');
    let letters = |word: &str| -> Word {
        word.chars().filter(|&c| c.is_alphanumeric() || c == UNKNOWN).collect()
    };
    words.map(letters).filter(|word| !word.is_empty()).collect()
}

fn length(words: &[Word]) -> usize {
    words.iter().map(Vec::len).sum()
}

/// Whether some order of `words` has the letters of `name`.
fn is_spelt_with(name: &[Word], words: &[Word]) -> bool {
    length(name) == length(words)
        && match words.len() {
            0..=MAX_WORDS => uses_up(&name.concat(), words),
            _ => starts_with(&name.concat(), &words.concat()),
        }
}

fn uses_up(letters: &[char], words: &[Word]) -> bool {
    let can_come_first = |(index, word): (usize, &Word)| {
        starts_with(letters, word)
            && uses_up(&letters[word.len()..], &[&words[..index], &words[index + 1..]].concat())
    };
    words.is_empty() || words.iter().enumerate().any(can_come_first)
}

fn starts_with(letters: &[char], word: &[char]) -> bool {
    letters.iter().zip(word).all(|(&a, &b)| a == b || a == UNKNOWN || b == UNKNOWN)
}

/// What stands before a date in a file's name: `first`, in `first_2026_10_05`, `first-5-10-2026`
/// or `first_20261005_1430`.
pub fn before_a_date(name: &str) -> Option<&str> {
    let is_a_gap = |c: char| !c.is_alphanumeric();
    let gaps = name.match_indices(is_a_gap);
    let mut dates = gaps.filter(|(at, gap)| starts_with_a_date(&name[at + gap.len()..]));
    dates.next().map(|(at, _)| name[..at].trim_end_matches(is_a_gap))
}

pub fn starts_with_a_date(text: &str) -> bool {
    let is_a_year = |number: u32| (2000..2100).contains(&number);
    // Whichever of the two is the month.
    let is_a_day = |a: u32, b: u32| (1..=12).contains(&a.min(b)) && a.max(b) <= 31;
    let words = text.split(|c: char| !c.is_alphanumeric());
    match Vec::from_iter(words.map_while(|word| word.parse().ok()))[..] {
        [year, a, b, ..] if is_a_year(year) && is_a_day(a, b) => true,
        [a, b, year, ..] if is_a_year(year) && is_a_day(a, b) => true,
        [all, ..] => is_a_year(all / 10_000) && is_a_day(all / 100 % 100, all % 100),
        [] => false,
    }
}
