//! Finds a source's statics and thread-locals. A backtrace shows their types, and never their names.

use crate::course::{RUST, Source};
use analysis::why::{Global, GlobalKind};
use record::Place;
use std::collections::{BTreeSet, HashMap};

/// The standard types that hold a tensor only if one of their type arguments does.
const PLAIN: &str = "String Vec VecDeque HashMap HashSet BTreeMap BTreeSet Option Box Rc Arc Cell RefCell \
    OnceCell OnceLock LazyCell LazyLock Mutex RwLock Once PathBuf Instant Duration";

/// A word or a sign, with its line.
type Token<'a> = (&'a str, u32);

/// Those whose type could hold a tensor.
pub fn in_source(source: &Source) -> Vec<Global> {
    let names = source.files.keys().filter(|name| name.ends_with(RUST.extension));
    let texts: Vec<_> = names.map(|name| (RUST.path_of(name), source.text(name))).collect();
    let files: Vec<_> = texts.iter().map(|(path, text)| (path, tokens(text))).collect();

    let mut definitions = HashMap::new();
    let mut globals = Vec::new();
    for (path, tokens) in &files {
        let mut thread_locals = 0..0;
        for (index, &(word, line)) in tokens.iter().enumerate() {
            let rest = &tokens[index + 1..];
            match (word, rest) {
                ("thread_local", _) => thread_locals = index..index + item(rest).len(),
                ("struct" | "enum" | "type", [(name, _), body @ ..]) => {
                    definitions.insert(*name, type_names(item(body)));
                }
                (
                    "static",
                    [("mut", _), (name, _), (":", _), rest @ ..] | [(name, _), (":", _), rest @ ..],
                ) => {
                    let declared = rest.split(|(word, _)| *word == "=").next().unwrap_or_default();
                    let is_local = thread_locals.contains(&index);
                    globals.push(Global {
                        kind: if is_local { GlobalKind::ThreadLocal } else { GlobalKind::Static },
                        name: (*name).to_owned(),
                        place: Place { file: (*path).clone(), line },
                        types: type_names(declared),
                    });
                }
                _ => {}
            }
        }
    }

    let is_plain = |name: &String| {
        definitions.contains_key(name.as_str())
            || name.starts_with("Atomic")
            || PLAIN.split_whitespace().any(|plain| plain == name)
    };
    for global in &mut globals {
        add_fields(&mut global.types, &definitions);
    }
    globals.retain(|global| !global.types.iter().all(is_plain));
    globals
}

/// Adds the types that the source's own types are made of.
fn add_fields(types: &mut BTreeSet<String>, definitions: &HashMap<&str, BTreeSet<String>>) {
    let mut waiting = Vec::from_iter(types.clone());
    while let Some(name) = waiting.pop() {
        for field in definitions.get(name.as_str()).into_iter().flatten() {
            if types.insert(field.clone()) {
                waiting.push(field.clone());
            }
        }
    }
}

/// Without line comments. A lifetime is one word, so `'static` is no `static`.
fn tokens(text: &str) -> Vec<Token<'_>> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '\'';
    let mut tokens = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let mut rest = line.split("//").next().unwrap_or_default().trim_start();
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len());
            let (token, after) = rest.split_at(word.max(first.len_utf8()));
            tokens.push((token, number));
            rest = after.trim_start();
        }
    }
    tokens
}

/// The tokens up to the `;` or the `}` that ends an item.
fn item<'a, 'b>(tokens: &'b [Token<'a>]) -> &'b [Token<'a>] {
    let mut depth = 0;
    for (index, (word, _)) in tokens.iter().enumerate() {
        match *word {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        if depth <= 0 && [";", "}"].contains(word) {
            return &tokens[..index];
        }
    }
    tokens
}

fn type_names(tokens: &[Token<'_>]) -> BTreeSet<String> {
    let words = tokens.iter().map(|(word, _)| *word);
    words.filter(|word| word.starts_with(char::is_uppercase)).map(String::from).collect()
}
