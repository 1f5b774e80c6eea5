//! Gives each program and each loose file to its exercise.

use super::likeness::{Catalogue, words_of};
use super::search::{Place, Program, Search, slug_in};
use crate::course::{LANGUAGES, Language, MAX_SOURCE_BYTES};
use std::path::Path;

/// A source folder, or one file of a program.
pub struct Piece {
    pub slug: String,
    pub language: &'static Language,
    pub place: Place,
    /// The file that it stands for; `None` for a folder.
    pub file: Option<String>,
}

/// Something that may be work on an exercise, but could not be given to it.
pub struct Doubt {
    /// Empty if it could be any.
    pub slugs: Vec<String>,
    pub why: String,
}

#[derive(Default)]
pub struct Sorted {
    pub pieces: Vec<Piece>,
    pub doubts: Vec<Doubt>,
}

/// What is sorted by its contents.
struct Unnamed {
    language: &'static Language,
    place: Place,
    is_a_folder: bool,
    /// Of the file, or of the folder's entry file.
    text: String,
}

impl Unnamed {
    fn is_a_start(&self) -> bool {
        self.is_a_folder || self.text.contains(self.language.entry_mark)
    }

    fn piece(&self, slug: &str, file: &str) -> Piece {
        let file = (!self.is_a_folder).then(|| file.to_owned());
        Piece { slug: slug.to_owned(), language: self.language, place: self.place.clone(), file }
    }
}

fn text_of(path: &Path) -> String {
    let bytes = files::read_limited(path, MAX_SOURCE_BYTES).unwrap_or_default();
    record::text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned())
}

/// `slugs` are those of all the exercises, and `marked` those that are being marked.
pub fn sort<'a>(
    search: &Search<'_>,
    catalogue: impl Fn() -> &'a Catalogue,
    slugs: &[String],
    marked: &[String],
) -> Sorted {
    let mut sorted = Sorted::default();
    sorted
        .doubts
        .extend(search.unread.iter().map(|why| Doubt { slugs: Vec::new(), why: why.clone() }));
    let mut unnamed = Vec::new();
    for Program { language, place, slug } in &search.programs {
        let place = place.clone();
        match slug.clone() {
            Some(slug) => sorted.pieces.push(Piece { slug, language, place, file: None }),
            None => {
                let is_entry = |path: &&std::path::PathBuf| {
                    files::name_of(path).eq_ignore_ascii_case(language.entry_file)
                };
                let entries = files::entries(&place.path).unwrap_or_default();
                let text = entries.iter().find(is_entry).map(|it| text_of(it)).unwrap_or_default();
                unnamed.push(Unnamed { language, place, is_a_folder: true, text });
            }
        }
    }
    for (language, place) in &search.loose {
        let text = text_of(&place.path);
        unnamed.push(Unnamed { language, place: place.clone(), is_a_folder: false, text });
    }

    // Starts go first: exercises may share a module, which then goes with the start that is there.
    unnamed.sort_by_key(|it| !it.is_a_start());
    let unmatched =
        Vec::from_iter(unnamed.iter().filter(|it| !sorted.place(it, catalogue(), slugs, marked)));
    sorted.place_the_rest(&unmatched, marked);
    sorted
}

impl Sorted {
    /// Where the paths of two programs for one exercise part, if those could be students' names.
    pub fn rivals(&self, slugs: &[String]) -> Option<[String; 2]> {
        let is_a_program =
            |piece: &&Piece| piece.file.as_ref().is_none_or(|it| it == piece.language.entry_file);
        let programs = Vec::from_iter(self.pieces.iter().filter(is_a_program));
        let parting = |a: &Piece, b: &Piece| {
            let is_a_name = |name: &str| {
                let is_the_courses = |language: &&Language| {
                    let entry = language.entry_file.trim_end_matches(language.extension);
                    name == language.source_folder || name.to_lowercase().starts_with(entry)
                };
                slug_in(name, slugs).is_none() && !LANGUAGES.iter().any(is_the_courses)
            };
            let mut pairs = a.place.shown.split('/').zip(b.place.shown.split('/'));
            let (own, other) = pairs.find(|(own, other)| own != other)?;
            (is_a_name(own) && is_a_name(other)).then(|| [own.to_owned(), other.to_owned()])
        };
        programs
            .iter()
            .find_map(|a| programs.iter().filter(|b| a.slug == b.slug).find_map(|b| parting(a, b)))
    }

    /// Whether it is like any exercise, or is named after one.
    fn place(
        &mut self,
        it: &Unnamed,
        catalogue: &Catalogue,
        slugs: &[String],
        marked: &[String],
    ) -> bool {
        let named = it.place.shown.rsplit('/').find_map(|name| slug_in(name, slugs));
        let mut originals = catalogue.originals_of(it.language, &it.text);
        let signs: [&dyn Fn(&String) -> bool; 3] = [
            &|slug| Some(slug) == named.as_ref(),
            &|slug| !it.is_a_start() && self.pieces.iter().any(|piece| piece.slug == *slug),
            &|slug| marked.contains(slug),
        ];
        for holds in signs {
            if originals.iter().any(|original| holds(&original.slug)) {
                originals.retain(|original| holds(&original.slug));
            }
        }
        match (&originals[..], named) {
            ([], Some(slug)) if it.is_a_start() => {
                self.pieces.push(it.piece(&slug, it.language.entry_file))
            }
            ([], _) => return false,
            ([only], _) => self.pieces.push(it.piece(&only.slug, &only.name)),
            (several, _) => {
                let slugs = Vec::from_iter(several.iter().map(|original| original.slug.clone()));
                let why = format!("{} could be {}", it.place.shown, slugs.join(" or "));
                self.doubts.push(Doubt { slugs, why });
            }
        }
        true
    }

    fn place_the_rest(&mut self, unmatched: &[&Unnamed], marked: &[String]) {
        let is_a_program = |it: &Unnamed| {
            // What a student has drawn or written for practice is not for marking.
            let is_in_a_workbook = it.place.shown.split('/').any(|name| name == "exercises");
            let has_the_name = it.place.name().eq_ignore_ascii_case(it.language.entry_file);
            let is_practice = is_in_a_workbook && !self.pieces.is_empty();
            (it.is_a_start() || has_the_name) && !is_practice
        };
        let (programs, modules): (Vec<&Unnamed>, Vec<_>) =
            unmatched.iter().partition(|it| is_a_program(it));
        match (&programs[..], marked) {
            // With only one exercise to mark, a lone program can only be that one.
            ([only], [slug]) if self.pieces.iter().all(|piece| piece.slug != *slug) => {
                self.pieces.push(only.piece(slug, only.language.entry_file));
            }
            _ => self.doubts.extend(programs.iter().map(|it| Doubt {
                slugs: Vec::new(),
                why: format!("{} is like none of the exercises", it.place.shown),
            })),
        }

        // A module of the student's own goes with the loose files that name it.
        for module in modules.into_iter().filter(|it| !it.is_a_start()) {
            let stem = module.place.name().split(['.', '-', ' ']).next().unwrap_or_default();
            let names_it = |piece: &&Piece| {
                piece.language == module.language
                    && piece.file.is_some()
                    && words_of(&text_of(&piece.place.path)).contains(&stem)
            };
            let file = format!("{stem}{}", module.language.extension);
            let users = self.pieces.iter().filter(names_it);
            let pieces = Vec::from_iter(users.map(|user| module.piece(&user.slug, &file)));
            self.pieces.extend(pieces);
        }
    }
}
