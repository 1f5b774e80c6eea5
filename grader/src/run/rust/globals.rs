//! Finds a source's statics and thread-locals. A backtrace shows their types, and never their names.

use crate::course::{RUST, Source};
use analysis::why::{Global, GlobalKind};
use quote::{ToTokens, quote};
use record::Place;
use std::collections::{BTreeSet, HashMap};
use syn::parse::{ParseStream, Parser};
use syn::visit::{self, Visit};

/// The standard types that hold a tensor only if one of their type arguments does.
const PLAIN: &str = "String Vec VecDeque HashMap HashSet BTreeMap BTreeSet Option Box Rc Arc Cell RefCell \
    OnceCell OnceLock LazyCell LazyLock Mutex RwLock Once PathBuf Instant Duration";

/// The parser recurses, and a submission may be nested as deeply as rustc allows.
const STACK: usize = 1 << 30;

/// Those whose type could hold a tensor.
pub fn in_source(source: &Source) -> Vec<Global> {
    std::thread::scope(|scope| {
        let search =
            std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || find(source));
        search.ok().and_then(|search| search.join().ok()).unwrap_or_default()
    })
}

fn find(source: &Source) -> Vec<Global> {
    let mut items = Items::default();
    for name in source.files.keys().filter(|name| name.ends_with(RUST.extension)) {
        // The program has compiled, so a file that does not parse is no module of it.
        if let Ok(file) = syn::parse_file(&source.text(name)) {
            items.file = RUST.path_of(name);
            items.visit_file(&file);
        }
    }

    let Items { mut globals, definitions, .. } = items;
    let is_plain = |name: &String| {
        definitions.contains_key(name)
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
fn add_fields(types: &mut BTreeSet<String>, definitions: &HashMap<String, BTreeSet<String>>) {
    let mut waiting = Vec::from_iter(types.clone());
    while let Some(name) = waiting.pop() {
        for field in definitions.get(&name).into_iter().flatten() {
            if types.insert(field.clone()) {
                waiting.push(field.clone());
            }
        }
    }
}

#[derive(Default)]
struct Items {
    /// The one that is being visited.
    file: String,
    globals: Vec<Global>,
    /// For each of the source's own types, those that it is made of.
    definitions: HashMap<String, BTreeSet<String>>,
}

impl Items {
    fn add_global(&mut self, kind: GlobalKind, name: &syn::Ident, declared: &syn::Type) {
        let place = Place { file: self.file.clone(), line: name.span().start().line as u32 };
        let (name, types) = (name.to_string(), type_names([declared]));
        self.globals.push(Global { kind, name, place, types });
    }

    fn define<'a>(&mut self, name: &syn::Ident, fields: impl IntoIterator<Item = &'a syn::Field>) {
        let types = type_names(fields.into_iter().map(|field| &field.ty));
        self.definitions.insert(name.to_string(), types);
    }

    /// The body of `thread_local!` is a list of statics.
    fn add_thread_locals(&mut self, body: ParseStream<'_>) -> syn::Result<()> {
        while !body.is_empty() {
            let item: syn::ItemStatic = body.parse()?;
            self.add_global(GlobalKind::ThreadLocal, &item.ident, &item.ty);
        }
        Ok(())
    }
}

impl Visit<'_> for Items {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Static(it) => self.add_global(GlobalKind::Static, &it.ident, &it.ty),
            syn::Item::Struct(it) => self.define(&it.ident, &it.fields),
            syn::Item::Enum(it) => {
                self.define(&it.ident, it.variants.iter().flat_map(|variant| &variant.fields));
            }
            syn::Item::Type(it) => {
                self.definitions.insert(it.ident.to_string(), type_names([&*it.ty]));
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if call.path.segments.last().is_some_and(|name| name.ident == "thread_local") {
            // Its last static may lack the semicolon. If this makes two, the parser stops at the second.
            let body = &call.tokens;
            let _ = (|input: ParseStream<'_>| self.add_thread_locals(input)).parse2(quote!(#body;));
        }
    }
}

fn type_names<'a>(types: impl IntoIterator<Item = &'a syn::Type>) -> BTreeSet<String> {
    let text =
        Vec::from_iter(types.into_iter().map(|it| it.to_token_stream().to_string())).join(" ");
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(char::is_uppercase)).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(code: &str) -> Vec<String> {
        let describe = |it: &Global| format!("{:?} {}:{}", it.kind, it.name, it.place.line);
        in_source(&Source::of_text(&RUST, code)).iter().map(describe).collect()
    }

    #[test]
    fn only_code_declares_a_global_and_only_those_that_can_hold_a_tensor_count() {
        let code = r#"/* static OLD: Vec<Tensor> = Vec::new(); */
            const HELP: &'static str = "static TEXT: Vec<Tensor> = //";
            enum Count { Unknown, Known(usize) }
            struct Log(Vec<Tensor>);
            static COUNT: Mutex<Count> = Mutex::new(Count::Unknown);
            fn train() { if true { static LOG: Mutex<Option<Log>> = Mutex::new(None); } }
            thread_local!(static A: Cell<u8> = const { Cell::new(0) }; static B: Log = Log(vec![]));
            std::thread_local! { pub static C: Log = Log(vec![]); }"#;
        assert_eq!(found(code), ["Static LOG:6", "ThreadLocal B:7", "ThreadLocal C:8"]);
    }

    #[test]
    fn deeply_nested_code_does_not_overflow_the_stack() {
        let nested = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
        assert_eq!(found(&format!("static A: Tensor = {nested};")), ["Static A:1"]);
    }
}
