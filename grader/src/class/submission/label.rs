//! What Canvas or Moodle says in the name of a file that is in a download.

use crate::class::people::Person;
use crate::class::people::matching::{List, Sign};
use crate::class::people::names::starts_with_a_date;

pub struct Label {
    pub person: Person,
    /// `None` where the name does not tell.
    pub late: Option<bool>,
    /// Canvas's number for the file, which is higher for a later upload; zero if there is none.
    pub arrival: u64,
    /// As the student named the file.
    pub original: String,
    /// Whether the numbers look like a date or an exercise's number, and not like Canvas's.
    is_doubtful: bool,
}

impl Label {
    /// A name with digits in it can be read in several ways. `list` says which is right, if it can.
    pub fn of(name: &str, list: &List) -> Option<Self> {
        if let Some(label) = Self::from_moodle(name) {
            return Some(label);
        }
        let readings = from_a_quiz(name).into_iter().chain(from_an_assignment(name));
        let is_listed =
            |label: &Self| list.find(&label.person).is_ok_and(|it| it.sign == Sign::NameAndNumber);
        let (mut listed, unlisted): (Vec<_>, Vec<_>) = readings.partition(is_listed);
        match listed.len() {
            0 => unlisted.into_iter().find(|label| !label.is_doubtful),
            1 => listed.pop(),
            _ => None,
        }
    }

    /// `Jane Doe_123_assignsubmission_file`, which is a folder or goes on with `_main.rs`. A group's
    /// has the group's name and number, and the default group has no number.
    pub fn from_moodle(name: &str) -> Option<Self> {
        let (who, rest) = name.split_once("_assignsubmission_")?;
        let numbered = who.rsplit_once('_').filter(|(_, number)| is_a_number(number));
        let person = Person {
            name: numbered.map_or(who, |(name, _)| name).to_owned(),
            moodle: numbered.map(|(_, number)| number.to_owned()),
            is_anonymous: who.starts_with("Participant_"),
            ..Person::default()
        };
        let original = rest.split_once('_').map_or("", |(_, original)| original).to_owned();
        Some(Self { person, late: None, arrival: 0, original, is_doubtful: false })
    }
}

fn is_a_number(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_digit())
}

/// `doejane_LATE_123_4567_main.rs`, with the numbers of the user and of the file. An anonymous one is
/// `LATE_anon_Ab3dE_4567_main.rs`. What was typed or linked to has no file's number: `doejane_123_text.html`.
fn from_an_assignment(name: &str) -> Vec<Label> {
    let words = Vec::from_iter(name.split('_'));
    let reading = |user: usize| {
        let (before, id, rest) = (&words[..user], words[user], &words[user + 1..]);
        let is_anonymous = matches!(before, ["anon"] | ["LATE", "anon"]) && id.len() == 5;
        let (file, original) = match rest {
            _ if !is_anonymous && !is_a_number(id) => return None,
            ["text.html" | "link.html"] => (None, rest),
            [file, original @ ..] if is_a_number(file) && !original.is_empty() => {
                (Some(*file), original)
            }
            _ => return None,
        };
        let student = match is_anonymous {
            true => format!("anon_{id}"),
            false => before.strip_suffix(&["LATE"]).unwrap_or(before).join("_"),
        };
        let is_doubtful = !is_anonymous && id.starts_with('0')
            || file.is_some_and(|file| file.starts_with('0'))
            || before[1..].iter().any(|word| is_a_number(word))
            || [user, user + 1].iter().any(|&first| starts_with_a_date(&words[first..].join("_")));
        let canvas = Some(id.to_owned());
        Some(Label {
            person: Person { name: student, canvas, is_anonymous, ..Person::default() },
            late: Some(before.contains(&"LATE")),
            arrival: file.unwrap_or("0").parse().ok()?,
            original: original.join("_"),
            is_doubtful,
        })
    };
    (1..words.len()).filter_map(reading).collect()
}

/// `doe_jane123_question_13_4567_main.rs`, with the numbers of the user, the question and the file.
/// Nothing parts the name from the user's number, so `s123` may be user 123, 23 or 3.
fn from_a_quiz(name: &str) -> Vec<Label> {
    let Some((who, rest)) = name.split_once("_question_") else { return Vec::new() };
    let [question, file, original] = Vec::from_iter(rest.splitn(3, '_'))[..] else {
        return Vec::new();
    };
    // Canvas leaves no number between underscores in a name. This is an assignment's file.
    let words = Vec::from_iter(who.split('_'));
    let has_a_number_inside = words.windows(3).any(|three| is_a_number(three[1]));
    if has_a_number_inside || !is_a_number(question) {
        return Vec::new();
    }
    let reading = |user: usize| {
        let (student, id) = who.split_at(user);
        let name = student.trim_matches('_').to_owned();
        Some(Label {
            person: Person { name, canvas: Some(id.to_owned()), ..Person::default() },
            late: None,
            arrival: file.parse().ok()?,
            original: original.to_owned(),
            is_doubtful: question.starts_with('0') || file.starts_with('0'),
        })
    };
    let digits = who.trim_end_matches(|c: char| c.is_ascii_digit()).len()..who.len();
    digits.filter(|&user| !who[user..].starts_with('0')).filter_map(reading).collect()
}
