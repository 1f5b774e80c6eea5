//! A handout has the probe below `pytorch/`, and not in a top-level folder of its own.
//!
//! A student brings a new handout in with the `update` of the one that they have. That copies only
//! the top-level folders of its own release, and without the probe the grader does not build.

use crate::course::{RUST, release};
use anyhow::Result;
use files::Tree;

const FOLDER: &str = "python/";
const NEW_PARENT: &str = "pytorch/";

/// Moves its files, and corrects the paths by which the Rust source includes them.
pub fn move_below_pytorch(tree: Tree) -> Result<Tree> {
    let mut moved = Tree::new();
    for (name, contents) in tree {
        let parent = if name.starts_with(FOLDER) { NEW_PARENT } else { "" };
        moved.insert(format!("{parent}{name}"), contents);
        if release::is_tooling(&name) && name.ends_with(RUST.extension) {
            files::edit_text(&mut moved, &name, |source| {
                Ok(source.replace(&format!("../{FOLDER}"), &format!("../{NEW_PARENT}{FOLDER}")))
            })?;
        }
    }
    Ok(moved)
}
