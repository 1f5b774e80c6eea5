//! A small, eager autograd engine that counts device memory as PyTorch does, on any machine.
//!
//! ```
//! use kindling::nn::{Linear, Module};
//! use kindling::optim::Optimizer;
//! use kindling::{Device, Generator};
//!
//! let device = Device::cpu();
//! let rng = Generator::new(0, &device);
//! let model = Linear::new(8, 1, &rng)?;
//! let optimizer = Optimizer::adam(model.parameters(), 0.01)?;
//! let (x, y) = (rng.normal(&[32, 8])?, rng.normal(&[32, 1])?);
//!
//! let mut allocated = Vec::new();
//! for _ in 0..3 {
//!     optimizer.zero_grad();
//!     model.forward(&x)?.mse_loss(&y)?.backward()?;
//!     optimizer.step()?;
//!     allocated.push(device.memory_stats().allocated);
//! }
//! assert_eq!(allocated[0], allocated[2]); // a healthy loop is flat
//! # Ok::<(), kindling::Error>(())
//! ```
//!
//! # Who holds what
//!
//! - A [`Tensor`] holds its buffer and the graph node that made it.
//! - A node holds the nodes of its inputs and what its op *saved*. Each op's page says what that is.
//! - Backward releases what was saved. The nodes stay for as long as someone holds them.
//! - A parameter's node holds the parameter, and so its gradient.
//! - A view, and a [`Tensor::detach`], share the whole buffer.
//!
//! # Features
//!
//! `cuda`, which is on by default, builds the GPU back end. It needs no toolkit.
//!
//! # Reading the source
//!
//! From the bottom up: the crate in `backend/` (raw memory and kernels), `allocator`, `device`, `array`
//! (numbers with no graph), `tensor`, `autograd`, `ops`, then [`nn`], [`optim`], [`data`], [`distributed`] and [`inspect`].
#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod allocator;
mod array;
mod autograd;
mod callback;
mod cost;
pub mod data;
mod device;
pub mod distributed;
mod dtype;
mod error;
mod generator;
mod handles;
mod hooks;
pub mod inspect;
pub mod nn;
mod ops;
pub mod optim;
mod origin;
mod self_test;
mod setting;
mod tensor;

pub use allocator::MemoryStats;
pub use autograd::autocast::{Autocast, autocast, autocast_without_cache, no_autocast};
pub use autograd::{
    Context, Function, GradMode, checkpoint, enable_grad, is_grad_enabled, no_grad,
};
pub use device::{Device, set_num_threads};
pub use dtype::{DType, DefaultDType, default_dtype};
pub use error::{Error, ErrorKind, OutOfMemory, Result};
pub use generator::Generator;
pub use hooks::HookHandle;
pub use ops::INFER;
pub use self_test::self_test;
pub use tensor::Tensor;
