//! An error that says where in the model it happened.

use kindling::Error;
use kindling::Tensor;
use std::fmt;

pub struct Failure {
    pub cause: Error,
    /// The layer, and what it was given.
    place: Option<(usize, Tensor)>,
}

impl Failure {
    pub fn in_layer(layer: usize, input: &Tensor, cause: Error) -> Self {
        Self { cause, place: Some((layer, input.clone())) }
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.cause.out_of_memory().is_some()
    }
}

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self { cause, place: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some((layer, input)) => write!(f, "layer {layer} failed on {:?}", input.shape()),
            None => write!(f, "it failed outside the layers"),
        }
    }
}
