//! Who is who, in rosters, in gradebooks and in the names of submissions.

pub mod gradebook;
mod groups;
mod heading;
pub mod matching;
mod moodle;
pub mod names;
mod numbers;
pub mod roster;
mod sheet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub name: String,
    /// Student numbers, logins and addresses. The first is the one that is shown.
    pub ids: Vec<String>,
    /// Canvas's number for the user.
    pub canvas: Option<String>,
    /// Moodle's number for the participant, which is another in each assignment. In a group's
    /// download it is the number of the group.
    pub moodle: Option<String>,
    /// The word before that number in Moodle's worksheet: `Participant`, in the site's language.
    /// In anonymous marking, the download has this word in place of each name.
    #[serde(skip)]
    pub pseudonym: String,
    /// Whether `name` stands in for a name that a download hides.
    #[serde(skip)]
    pub is_anonymous: bool,
}

impl Person {
    /// Whom a folder or a file is named after. That may be their name or their id.
    pub fn called(name: &str) -> Self {
        Self { name: name.to_owned(), ids: vec![name.to_owned()], ..Self::default() }
    }

    pub fn is_named_by_a_path(&self) -> bool {
        self.ids.first() == Some(&self.name)
    }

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
