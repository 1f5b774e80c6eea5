//! cuDNN. PyTorch takes all of its memory from its own allocator, in the sizes that cuDNN asks for.
//! So this keeps the descriptors, answers those questions from a model, and runs nothing.
//!
//! `book/src/reference/cudnn.md` has the model's measured errors. The version comes from the real
//! library, which needs no GPU for that.

use crate::no_ops::succeed;
use crate::{Out, SUCCESS, Status, answer};
use std::sync::atomic::{AtomicUsize, Ordering};

/// The two calls that make and free one kind of descriptor. C sees a `Box` as a pointer.
macro_rules! descriptor {
    ($kind:ty: $create:ident $destroy:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $create(out: $crate::Out<'_, Box<$kind>>) -> $crate::Status {
            $crate::answer(out, Box::default())
        }

        #[unsafe(no_mangle)]
        extern "C" fn $destroy(_descriptor: Option<Box<$kind>>) -> $crate::Status {
            $crate::SUCCESS
        }
    };
}

mod attention;
mod batch_norm;
mod convolution;
mod ctc_loss;
mod graph;
mod rnn;
mod tensor;
mod unsupported;

/// For a descriptor whose contents change no size.
type Unread = u8;

descriptor!(Unread: cudnnCreate cudnnDestroy);
succeed! { cudnnSetStream }

#[unsafe(no_mangle)]
extern "C" fn cudnnGetStream(_handle: usize, stream: Out<'_, usize>) -> Status {
    answer(stream, 0)
}

// `grid_sample` and `affine_grid` take no workspace.
descriptor!(Unread: cudnnCreateSpatialTransformerDescriptor cudnnDestroySpatialTransformerDescriptor);
succeed! {
    cudnnSetSpatialTransformerNdDescriptor cudnnSpatialTfSamplerForward cudnnSpatialTfSamplerBackward
    cudnnSpatialTfGridGeneratorForward cudnnSpatialTfGridGeneratorBackward
}

/// Whether PyTorch can do without a workspace. It can without a convolution's.
#[derive(Clone, Copy, Default)]
pub enum Need {
    #[default]
    Required,
    Optional,
}

/// By `Need`: the most bytes that one call has taken on the model's word, on any device.
static LARGEST_WORKSPACES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

fn note_workspace(need: Need, bytes: usize) -> Status {
    LARGEST_WORKSPACES[need as usize].fetch_max(bytes, Ordering::Relaxed);
    SUCCESS
}

/// Not NVIDIA's. The probe reads it, to know how much of a peak may be an estimate.
#[unsafe(no_mangle)]
extern "C" fn nullcuda_largest_cudnn_workspace(is_optional: bool) -> usize {
    let need = if is_optional { Need::Optional } else { Need::Required };
    LARGEST_WORKSPACES[need as usize].load(Ordering::Relaxed)
}
