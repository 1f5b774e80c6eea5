//! Which page of the book teaches a cause. The pages say so themselves.

use super::packed;
use analysis::why::{Cause, Lesson};
use files::Tree;

/// The book's table of contents.
pub const SUMMARY: &str = "book/src/SUMMARY.md";

pub fn on(cause: Cause) -> Option<Lesson> {
    find(&packed::workbook(is_a_page).ok()?, cause)
}

fn is_a_page(name: &str) -> bool {
    name.starts_with("book/src/") && name.ends_with(".md")
}

fn find(book: &Tree, cause: Cause) -> Option<Lesson> {
    let marker = format!("<!-- teaches: {} -->", serde_json::to_value(cause).ok()?.as_str()?);
    let text = |contents| std::str::from_utf8(contents).unwrap_or_default();
    let (page, contents) = book.iter().find(|(_, contents)| text(contents).contains(&marker))?;

    // The heading above the marker or, in an exercise's page, its title in the contents.
    let before = text(contents).split(&marker).next()?;
    let heading = before.lines().rev().find_map(|line| line.strip_prefix("## "));
    let link = format!("]({})", page.strip_prefix("book/src/")?);
    let listed =
        text(book.get(SUMMARY)?).lines().find_map(|line| line.strip_suffix(&link)?.split_once('['));
    let title = listed?.1.replace('\\', "");
    let title = match heading.filter(|_| !page.contains("/exercises/")) {
        Some(heading) => format!("{title}: {heading}"),
        None => title,
    };
    Some(Lesson { cause, title, page: page.clone(), address: page.clone() })
}

#[cfg(test)]
#[path = "../../../crates/profiler/src/bin/leaklings/lessons.rs"]
mod listed;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_of_leaklings_has_the_books_titles_and_pages() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let mut book = crate::course::shipped::read(root).unwrap();
        book.retain(|name, _| is_a_page(name));
        let text = String::from_iter(book.values().map(|page| String::from_utf8_lossy(page)));
        let markers = text.lines().filter_map(|line| line.strip_prefix("<!-- teaches: "));
        let causes = Vec::from_iter(markers.map(|rest| rest.trim_end_matches(" -->")));
        assert!(!causes.is_empty());
        for name in causes {
            let cause = serde_json::from_value(name.into()).unwrap();
            let [listed, found] =
                [listed::on(cause), find(&book, cause)].map(|it| it.map(|it| (it.title, it.page)));
            assert_eq!(listed, found, "mend crates/profiler/src/bin/leaklings/lessons.rs");
        }
    }
}
