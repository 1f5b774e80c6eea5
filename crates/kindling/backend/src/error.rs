//! What can go wrong down here. The engine adds the op and the user's line.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    /// A shape is wrong, or too large.
    Shape(String),
    /// The device is missing or failed, or cannot do what was asked.
    Device(String),
}
