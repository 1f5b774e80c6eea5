//! Who is who, in rosters, in gradebooks and in the names of hand-ins.

pub mod gradebook;
pub mod roster;
mod sheet;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// What a letter reads as in a file that is not UTF-8.
const UNKNOWN: char = char::REPLACEMENT_CHARACTER;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub name: String,
    /// Student numbers, logins and addresses. The first is the one that is shown.
    pub ids: Vec<String>,
    /// Canvas's number for the user.
    pub canvas: Option<String>,
    /// Moodle's number for the participant, which is another in each assignment.
    pub moodle: Option<String>,
}

impl Person {
    /// The number that Canvas or Moodle has for them.
    pub fn number(&self) -> Option<&String> {
        self.canvas.as_ref().or(self.moodle.as_ref())
    }

    pub fn id(&self) -> Option<&String> {
        self.ids.first().or(self.number())
    }

    /// `Name (id)`, or whichever there is.
    pub fn label(&self) -> String {
        match self.id().filter(|id| **id != self.name) {
            Some(id) if self.name.is_empty() => id.clone(),
            Some(id) => format!("{} ({id})", self.name),
            None => self.name.clone(),
        }
    }
}

/// An id as it is compared. A spreadsheet drops a number's leading zeros.
pub fn plain_id(id: &str) -> String {
    let is_a_number = id.chars().all(|c| c.is_ascii_digit());
    if is_a_number { id.trim_start_matches('0').to_owned() } else { id.to_lowercase() }
}

/// A person, in the forms that are compared.
struct Keys<'a> {
    person: &'a Person,
    ids: Vec<String>,
    /// The name's letters, from each of its words round to the one before: `janedoe` and `doejane`.
    names: Vec<String>,
}

impl<'a> Keys<'a> {
    fn of(person: &'a Person) -> Self {
        // Taken apart, an accent is no letter, and so is dropped.
        let letters = |word: &str| -> String {
            word.to_lowercase().nfd().filter(|&c| c.is_alphanumeric() || c == UNKNOWN).collect()
        };
        let mut words = Vec::from_iter(person.name.split([' ', ',', '_']).map(letters));
        words.retain(|word| !word.is_empty());
        let from = |first: usize| words[first..].concat() + &words[..first].concat();
        let names = (0..words.len()).map(from).collect();
        Self { person, ids: person.ids.iter().map(|id| plain_id(id)).collect(), names }
    }

    fn has_the_name_of(&self, other: &Self) -> bool {
        let is_alike = |a: &String, b: &String| {
            a.chars().zip(b.chars()).all(|(a, b)| a == b || a == UNKNOWN || b == UNKNOWN)
                && a.chars().count() == b.chars().count()
        };
        self.names.first().is_some_and(|own| other.names.iter().any(|name| is_alike(own, name)))
    }

    /// How much speaks for this being the `listed` person. Each sign outweighs all that follow it.
    fn likeness(&self, listed: &Self) -> u8 {
        let (own, other) = (self.person, listed.person);
        if let Some((own, other)) = own.canvas.as_ref().zip(other.canvas.as_ref()) {
            return if own == other { 8 } else { 0 };
        }
        let has_the_name = self.has_the_name_of(listed);
        // A participant's number may well be somebody else's student number.
        let may_be_an_id = own.moodle.is_none() || has_the_name || listed.names.is_empty();
        let signs = [
            own.moodle.is_some() && own.moodle == other.moodle,
            self.ids.iter().any(|id| listed.ids.contains(id)),
            has_the_name,
            may_be_an_id && own.number().is_some_and(|it| listed.ids.contains(&plain_id(it))),
        ];
        signs.into_iter().fold(0, |sum, holds| 2 * sum + u8::from(holds))
    }
}

/// For each of `people`, the index of their row in `list`, or why they have none. No row is given
/// to two people.
pub fn match_up(people: &[&Person], list: &[&Person]) -> Vec<Result<usize, String>> {
    let listed = Vec::from_iter(list.iter().map(|person| Keys::of(person)));
    let row_of = |person: &&Person| {
        let own = Keys::of(person);
        let scores = Vec::from_iter(listed.iter().map(|other| own.likeness(other)));
        let best = scores.iter().max().filter(|best| **best > 0);
        match Vec::from_iter((0..list.len()).filter(|row| Some(&scores[*row]) == best))[..] {
            [] => Err("no row has that id or name".to_owned()),
            [only] => Ok(only),
            [a, b, ..] => Err(format!("it could be {} or {}", list[a].label(), list[b].label())),
        }
    };
    let rows = Vec::from_iter(people.iter().map(row_of));
    let mut claims = vec![0; list.len()];
    rows.iter().flatten().for_each(|&row| claims[row] += 1);
    let alone = |row: usize| match claims[row] {
        1 => Ok(row),
        several => Err(format!("{several} hand-ins seem to be from {}", list[row].label())),
    };
    rows.into_iter().map(|row| row.and_then(alone)).collect()
}
