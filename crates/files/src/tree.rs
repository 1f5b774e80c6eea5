//! Files held in memory.

/// Contents by path, with `/` between folders.
pub type Tree = std::collections::BTreeMap<String, Vec<u8>>;

/// A tree keeps no file modes, so this is how its copies know what to make executable.
pub fn is_script(contents: &[u8]) -> bool {
    contents.starts_with(b"#!/")
}
