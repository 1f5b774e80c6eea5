//! Moodle's two sheets, in any language. Moodle translates every heading, so the columns are known
//! by their order and by what they hold.

use super::numbers;
use super::sheet::Sheet;

/// The grading worksheet of one assignment. Its columns are the identifier; the name and the ids,
/// unless the marking is anonymous; the status; the group and the marker, if there are any; the
/// grade; the maximum grade; and then dates and comments.
pub struct Worksheet {
    pub is_in_english: bool,
    pub identifier: usize,
    /// A worksheet for a scale has none.
    pub maximum: Option<usize>,
}

impl Worksheet {
    /// `may_be_a_roster` says that the first column is headed as a roster's ids are. A German
    /// worksheet's is, with `ID`.
    pub fn of(sheet: &Sheet, may_be_a_roster: bool) -> Option<Self> {
        if let Some(identifier) = sheet.column(&["identifier"]) {
            let maximum = sheet.column(&["maximum grade"]);
            return Some(Self { is_in_english: true, identifier, maximum });
        }
        let (word, _) = participant(sheet.rows.first()?.cell(0))?;
        let has_the_word = |cell| participant(cell).is_some_and(|(own, _)| own == word);
        // A roster's ids may be `s1` and `s2`. No language has so short a word in Latin letters.
        let has_participants = word.len() > 3 && sheet.cells_in(0).all(has_the_word);
        let maximum = (3..sheet.width()).rfind(|&column| has_one_number(sheet, column));
        let has_the_columns = maximum.is_some() || !may_be_a_roster && sheet.width() > 2;
        (has_participants && has_the_columns).then_some(Self {
            is_in_english: false,
            identifier: 0,
            maximum,
        })
    }

    pub fn grade(&self) -> Option<usize> {
        self.maximum?.checked_sub(1)
    }

    /// For a worksheet that is not in English. With only the status before the grade, it has none.
    pub fn name(&self) -> Option<usize> {
        (self.grade() != Some(2)).then_some(1)
    }
}

/// The word and the number of `Participant 71`, `Teilnehmer/in71` or `参加者71`.
pub fn participant(cell: &str) -> Option<(String, String)> {
    let cell = numbers::with_ascii_digits(cell);
    let (number, word): (String, String) = cell.chars().partition(char::is_ascii_digit);
    (!number.is_empty()).then(|| (word.trim().to_owned(), number))
}

/// Whether every row has the same number above zero.
fn has_one_number(sheet: &Sheet, column: usize) -> bool {
    let first = numbers::parse(sheet.rows[0].cell(column)).filter(|number| *number > 0.0);
    first.is_some() && sheet.cells_in(column).all(|cell| numbers::parse(cell) == first)
}

/// The export of a course's gradebook. Its columns are the two names; the ID number, the address
/// and some others; and then the grades, with headings such as `Tarea: Lab 1 (Real)`.
pub struct Export {
    pub id_number: Option<usize>,
}

impl Export {
    pub const FIRST_NAME: usize = 0;
    pub const LAST_NAME: usize = 1;

    pub fn of(sheet: &Sheet) -> Option<Self> {
        // Spanish heads the last name `Apellido(s)`.
        let others = sheet.header.texts().skip(2).position(|it| item_name(it).is_some())?;
        Some(Self { id_number: (others > 0).then_some(2) })
    }
}

/// `Lab 1`, in `Tarea: Lab 1 (Real)`. An item that is no activity has nothing before its name.
pub fn item_name(heading: &str) -> Option<&str> {
    let (name, _) = heading.strip_suffix([')', '）'])?.rsplit_once(['(', '（'])?;
    Some(name.split_once([':', '：']).map_or(name, |(_, name)| name).trim())
}

/// The column of e-mail addresses.
pub fn addresses(sheet: &Sheet) -> Option<usize> {
    let is_an_address = |cell: &str| {
        cell.split_once('@').is_some_and(|(_, host)| host.contains('.')) && !cell.contains(' ')
    };
    (0..sheet.width()).find(|&column| sheet.cells_in(column).all(is_an_address))
}
