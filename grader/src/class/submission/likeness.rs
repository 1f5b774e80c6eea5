//! Which exercise a file is from, by its contents.
//!
//! A fix changes few lines, so a student's file shares most of its runs of three words with the
//! starter or the solution, and far fewer with any other exercise.

use crate::course::{Exercise, Language};
use std::collections::{HashMap, HashSet};

/// Below this share in common, a file is from no exercise.
const LEAST: f64 = 0.4;
/// Exercises whose shares are nearer than this cannot be told apart.
const MARGIN: f64 = 0.05;

/// A file of a starter or of a solution.
pub struct Original {
    pub slug: String,
    pub name: String,
    language: &'static Language,
    triples: usize,
}

#[derive(Default)]
pub struct Catalogue {
    originals: Vec<Original>,
    /// The indices of the originals that have each triple.
    index: HashMap<String, Vec<usize>>,
}

pub fn words_of(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect()
}

fn triples_of(text: &str) -> HashSet<String> {
    words_of(text).windows(3).map(|triple| triple.join(" ")).collect()
}

impl Catalogue {
    pub fn of(exercises: &[Exercise]) -> Self {
        let mut catalogue = Self::default();
        for exercise in exercises.iter().flat_map(Exercise::versions) {
            for source in [exercise.starter(), exercise.solution_source()].into_iter().flatten() {
                for name in source.files.keys() {
                    let triples = triples_of(&source.text(name));
                    let place = catalogue.originals.len();
                    catalogue.originals.push(Original {
                        slug: exercise.slug.clone(),
                        name: name.clone(),
                        language: exercise.language,
                        triples: triples.len(),
                    });
                    for triple in triples {
                        catalogue.index.entry(triple).or_default().push(place);
                    }
                }
            }
        }
        catalogue
    }

    /// What a text may be a version of, with the likeliest first: one file at most of each exercise.
    pub fn originals_of(&self, language: &Language, text: &str) -> Vec<&Original> {
        let triples = triples_of(text);
        let mut common = vec![0; self.originals.len()];
        for &place in triples.iter().filter_map(|triple| self.index.get(triple)).flatten() {
            common[place] += 1;
        }
        let mut shares = Vec::new();
        for (original, common) in self.originals.iter().zip(common) {
            let share = 2.0 * f64::from(common) / (original.triples + triples.len()) as f64;
            if original.language == language && share >= LEAST {
                shares.push((share, original));
            }
        }
        shares.sort_by(|a, b| b.0.total_cmp(&a.0));
        let best = shares.first().map_or(0.0, |(share, _)| *share);
        let mut slugs = HashSet::new();
        shares.retain(|(share, original)| best - share < MARGIN && slugs.insert(&original.slug));
        shares.into_iter().map(|(_, original)| original).collect()
    }
}
