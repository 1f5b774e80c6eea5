//! The CTC loss.

use super::tensor::{Tensor, read_sizes};
use super::{Need, Unread, note_workspace};
use crate::no_ops::succeed;
use crate::{Out, Status, answer};
use std::ffi::c_int;

descriptor!(Unread: cudnnCreateCTCLossDescriptor cudnnDestroyCTCLossDescriptor);
succeed! { cudnnSetCTCLossDescriptorEx cudnnSetCTCLossDescriptor_v9 cudnnCTCLoss cudnnCTCLoss_v8 }

/// PyTorch gives cuDNN no longer one.
const LONGEST_TARGET: usize = 255;

/// An assumption, from the algorithm: a softmax of the scores, and a forward and a backward table.
/// Those have a place at each step for each label, and for the blanks around the labels.
fn workspace(scores: &Tensor, longest_target: usize) -> usize {
    let table = scores.shape[0] * scores.shape[1] * (2 * longest_target + 1);
    let bytes = scores.bytes() + 2 * table * scores.data_type.bytes();
    note_workspace(Need::Required, bytes);
    bytes
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnGetCTCLossWorkspaceSize(
    _handle: usize,
    scores: &Tensor,
    _gradients: usize,
    _targets: usize,
    target_lengths: *const c_int,
    _input_lengths: usize,
    _algorithm: c_int,
    _loss: usize,
    bytes: Out<'_, usize>,
) -> Status {
    // SAFETY: there is one for each sequence of the batch, in the host's memory.
    let lengths = unsafe { read_sizes(target_lengths, scores.shape[1] as c_int) };
    answer(bytes, workspace(scores, lengths.into_iter().max().unwrap_or(0)))
}

/// For lengths that are on the device, where cuDNN does not look until it runs.
#[unsafe(no_mangle)]
extern "C" fn cudnnGetCTCLossWorkspaceSize_v8(
    _handle: usize,
    _algorithm: c_int,
    _loss: usize,
    scores: &Tensor,
    _gradients: usize,
    bytes: Out<'_, usize>,
) -> Status {
    answer(bytes, workspace(scores, LONGEST_TARGET))
}
