//! Who is in which group, as Moodle's grading worksheet says.

use super::Person;
use super::matching::{List, Sign};
use super::moodle::Worksheet;
use super::names::Name;
use super::sheet::Sheet;

/// The group of each student in a worksheet.
pub struct Groups(Vec<(String, Name)>);

impl Groups {
    /// `None` unless the assignment is for groups. `rows` are those of the students in `list`.
    pub fn of(
        sheet: &Sheet,
        worksheet: &Worksheet,
        rows: &[usize],
        list: &List,
        senders: &[&Person],
    ) -> Option<Self> {
        let in_column = |column: usize| {
            let cells = rows.iter().map(|&row| sheet.rows[row].cell(column));
            Self(cells.map(|cell| (cell.to_owned(), Name::of(cell))).collect())
        };
        if worksheet.is_in_english {
            return sheet.column(&["group"]).map(in_column);
        }
        // In another language, it is the column that names more senders than the students' names do.
        let is_a_student =
            |sender| list.find(sender).is_ok_and(|it| it.sign == Sign::NameAndNumber);
        let students = senders.iter().filter(|sender| is_a_student(sender)).count();
        let named_in = |groups: &Self| senders.iter().filter_map(|it| groups.members(it)).count();
        let columns = (2..worksheet.grade().unwrap_or(sheet.width())).map(in_column);
        columns.max_by_key(named_in).filter(|groups| named_in(groups) > students)
    }

    /// Their indices in the list; `None` if the sender is no group.
    pub fn members(&self, sender: &Person) -> Option<Result<Vec<usize>, String>> {
        let those = |holds: &dyn Fn(&(String, Name)) -> bool| {
            Vec::from_iter((0..self.0.len()).filter(|&student| holds(&self.0[student])))
        };
        let mut members = those(&|(text, _)| !text.is_empty() && *text == sender.name);
        if members.is_empty() {
            // Moodle drops some punctuation from a folder's name.
            let own = Name::of(&sender.name);
            members = those(&|(_, name)| {
                name.is_legible() && name.is_like(&own) && digits(name) == digits(&own)
            });
        }
        let first = &self.0[*members.first()?].0;
        Some(match members.iter().map(|&student| &self.0[student].0).find(|it| *it != first) {
            Some(other) => Err(format!("it could be the group {first} or the group {other}")),
            None => Ok(members),
        })
    }
}

/// In their order, since `Lab 1 Team 2` is not `Lab 2 Team 1`.
fn digits(name: &Name) -> String {
    name.letters().replace(|c: char| !c.is_numeric(), "")
}
