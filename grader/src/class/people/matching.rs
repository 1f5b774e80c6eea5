//! Finds a sender's row in a roster or a gradebook.
//!
//! A number alone is not enough. Canvas's users, Moodle's participants, Moodle's groups and a
//! school's students are all numbered from 1, so 7 may be four different people.

use super::names::{Name, before_a_date};
use super::{Person, plain_id};

/// What speaks for a row, from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    /// The row has the number, and another name. That is no match, but it explains why there is none.
    OtherName,
    /// The row has the number, and one side has no name. The caller needs other evidence.
    NumberAlone,
    SimilarName,
    /// The very name, or the id that the instructor named a folder after.
    NameOrId,
    NameAndNumber,
}

#[derive(Clone, Copy)]
pub struct Match {
    pub row: usize,
    pub sign: Sign,
}

/// The students of a roster or of a gradebook.
#[derive(Default)]
pub struct List(Vec<Keys>);

impl List {
    pub fn of<'a>(people: impl IntoIterator<Item = &'a Person>) -> Self {
        Self(people.into_iter().map(Keys::of).collect())
    }

    /// The one row that most speaks for, or why there is none.
    pub fn find(&self, sender: &Person) -> Result<Match, String> {
        let mut best = self.best_for(sender);
        if best.is_empty()
            && sender.is_named_by_a_path()
            && let Some(name) = before_a_date(&sender.name)
        {
            best = self.best_for(&Person::called(name));
        }
        match best[..] {
            [] => Err("no row has that id or name".to_owned()),
            [Match { row, sign: Sign::OtherName }, ..] => {
                Err(format!("that number is {}, but the name differs", self.label(row)))
            }
            [only] => Ok(only),
            [a, b, ..] => {
                Err(format!("it could be {} or {}", self.label(a.row), self.label(b.row)))
            }
        }
    }

    fn best_for(&self, sender: &Person) -> Vec<Match> {
        let own = Keys::of(sender);
        let with_sign = |(row, listed)| Some(Match { row, sign: own.sign(listed)? });
        let mut matches = Vec::from_iter(self.0.iter().enumerate().filter_map(with_sign));
        let best = matches.iter().map(|it| it.sign).max();
        matches.retain(|it| Some(it.sign) == best);
        matches
    }

    /// Takes the rows that each sender claims. A row that two claim goes to neither.
    pub fn without_rivals(
        &self,
        claims: Vec<Result<Vec<usize>, String>>,
    ) -> Vec<Result<Vec<usize>, String>> {
        let mut senders = vec![0; self.0.len()];
        claims.iter().flatten().flatten().for_each(|&row| senders[row] += 1);
        let alone = |rows: Vec<usize>| match rows.iter().find(|&&row| senders[row] > 1) {
            Some(&row) => {
                Err(format!("{} submissions seem to be from {}", senders[row], self.label(row)))
            }
            None => Ok(rows),
        };
        claims.into_iter().map(|claim| claim.and_then(alone)).collect()
    }

    fn label(&self, row: usize) -> String {
        self.0[row].person.label()
    }
}

/// A person, in the forms that are compared.
struct Keys {
    person: Person,
    ids: Vec<String>,
    name: Name,
}

impl Keys {
    fn of(person: &Person) -> Self {
        let ids = person.ids.iter().map(|id| plain_id(id)).collect();
        Self { person: person.clone(), ids, name: Name::of(&person.name) }
    }

    /// The strongest sign that this is the `listed` person.
    fn sign(&self, listed: &Self) -> Option<Sign> {
        let (own, other) = (&self.person, &listed.person);
        // Where both have the same system's number, another number is another person of that name.
        if own.canvas.is_some() && other.canvas.is_some() {
            return (own.canvas == other.canvas).then(|| self.with_a_number(listed));
        }
        if own.moodle.is_some() && other.moodle.is_some() {
            let by_number = (own.moodle == other.moodle).then(|| self.as_a_participant(listed));
            return by_number.max(self.by_id(listed));
        }
        self.by_id(listed).max(self.by_number_as_id(listed)).max(self.by_name(listed))
    }

    /// For a row that has the sender's number.
    fn with_a_number(&self, listed: &Self) -> Sign {
        let is_in_ascii = self.person.canvas.is_some() && self.name.is_the_ascii_of(&listed.name);
        // A quiz drops the whole of a Chinese name. Only Canvas's own export can vouch for that.
        let agrees = is_in_ascii && (!self.name.is_blank() || listed.person.canvas.is_some());
        if agrees || self.name.is_like(&listed.name) {
            Sign::NameAndNumber
        } else if self.name.is_blank() || listed.name.is_blank() || self.person.is_anonymous {
            Sign::NumberAlone
        } else {
            Sign::OtherName
        }
    }

    fn as_a_participant(&self, listed: &Self) -> Sign {
        // Older Moodles give each member a copy of the group's work, as `Team A-Jane Doe`.
        let own = &self.person.name;
        let after_a_group = own.match_indices('-').map(|(at, _)| &own[at + 1..]);
        let mut names = after_a_group.chain([own.as_str()]).map(Name::of);
        let pseudonym = Name::of(&listed.person.pseudonym);
        match names.any(|name| name.is_like(&listed.name) || name.is_like(&pseudonym)) {
            true => Sign::NameAndNumber,
            false => self.with_a_number(listed),
        }
    }

    /// Only what the instructor wrote has ids: a folder's name, or an exam's roster.
    fn by_id(&self, listed: &Self) -> Option<Sign> {
        // An exam names a paper after the participant's number, if the roster has no other id.
        let is_listed = |id: &String| {
            listed.ids.contains(id) || listed.ids.is_empty() && listed.person.id() == Some(id)
        };
        let shared = Vec::from_iter(self.ids.iter().filter(|id| is_listed(id)));
        if shared.is_empty() {
            return None;
        }
        // Two rosters may number their students apart, but a login or an address is one person's.
        let are_numbers = shared.iter().all(|id| id.chars().all(|c| c.is_ascii_digit()));
        Some(match self.with_a_number(listed) {
            Sign::NameAndNumber => Sign::NameAndNumber,
            Sign::OtherName if are_numbers && !self.person.is_named_by_a_path() => Sign::OtherName,
            _ => Sign::NameOrId,
        })
    }

    /// The ids of an instructor's own roster may have been copied from Canvas. A participant's
    /// number is new in each assignment, so beside a name it is a student number only by chance.
    fn by_number_as_id(&self, listed: &Self) -> Option<Sign> {
        let may_be_one = self.person.canvas.is_some() || listed.name.is_blank();
        let is_one = may_be_one && listed.ids.contains(&plain_id(self.person.number()?));
        is_one.then(|| self.with_a_number(listed))
    }

    fn by_name(&self, listed: &Self) -> Option<Sign> {
        let (own, other) = (&self.name, &listed.name);
        let is_in_ascii = || {
            self.person.canvas.is_some() && own.is_the_ascii_of(other) && other.is_mostly_ascii()
        };
        if own.is_exactly(other) {
            own.is_legible().then_some(Sign::NameOrId)
        } else {
            let is_like = own.is_like(other) && own.is_legible() && other.is_legible();
            (is_like || is_in_ascii()).then_some(Sign::SimilarName)
        }
    }
}
