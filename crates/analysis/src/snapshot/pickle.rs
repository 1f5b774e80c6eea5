//! Writes plain data as a Python pickle of protocol 2, with only the opcodes that PyTorch's memory
//! viewer knows.

use super::opcodes::*;
use serde_json::Value;

/// As Python's own pickler has it. The viewer passes each batch as the arguments of one call, and
/// a long list at once would overflow the browser's stack.
const BATCH: usize = 1000;

pub struct Pickler(Vec<u8>);

impl Pickler {
    /// A whole pickle of one dictionary, whose keys and values `fill` writes in turn.
    pub fn dictionary(fill: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut pickler = Self(vec![PROTO, 2, EMPTY_DICT, MARK]);
        fill(&mut pickler);
        pickler.0.extend([SETITEMS, STOP]);
        pickler.0
    }

    pub fn key(&mut self, text: &str) -> &mut Self {
        self.0.push(BINUNICODE);
        self.0.extend((text.len() as u32).to_le_bytes());
        self.0.extend(text.as_bytes());
        self
    }

    /// An empty list and then, for each batch: a mark, its items, and "add all that follows the mark".
    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.0.push(EMPTY_LIST);
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            self.0.push(MARK);
            items.by_ref().take(BATCH).for_each(|item| write(self, item));
            self.0.push(APPENDS);
        }
    }

    /// A list whose items are made one by one, so that they are never all in memory.
    pub fn values(&mut self, items: impl Iterator<Item = Value>) {
        self.list(items, |pickler, item| pickler.value(&item));
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Null => self.0.push(NONE),
            Value::Bool(flag) => self.0.push(if *flag { NEWTRUE } else { NEWFALSE }),
            Value::Number(number) => {
                self.integer(number.as_u64().expect("a snapshot has only sizes and counts"))
            }
            Value::String(text) => {
                self.key(text);
            }
            Value::Array(items) => self.list(items, Self::value),
            Value::Object(fields) => {
                self.0.extend([EMPTY_DICT, MARK]);
                fields.iter().for_each(|(key, item)| self.key(key).value(item));
                self.0.push(SETITEMS);
            }
        }
    }

    fn integer(&mut self, whole: u64) {
        if let Ok(small) = i32::try_from(whole) {
            self.0.push(BININT);
            self.0.extend(small.to_le_bytes());
        } else {
            self.0.extend([LONG1, 8]);
            self.0.extend(whole.to_le_bytes());
        }
    }
}
