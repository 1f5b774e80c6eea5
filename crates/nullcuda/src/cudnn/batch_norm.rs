//! Batch norm. Its workspace is left out: it is for sums by channel, and so is small beside the input.

use crate::no_ops::succeed;
use crate::{Out, Status, answer};
use std::ffi::c_int;

succeed! {
    cudnnBatchNormalizationForwardInference cudnnBatchNormalizationForwardTrainingEx
    cudnnBatchNormalizationBackwardEx
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    _handle: usize,
    _mode: c_int,
    _fused_ops: c_int,
    _input: usize,
    _addend: usize,
    _output: usize,
    _weight: usize,
    _activation: usize,
    bytes: Out<'_, usize>,
) -> Status {
    answer(bytes, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetBatchNormalizationBackwardExWorkspaceSize(
    _handle: usize,
    _mode: c_int,
    _fused_ops: c_int,
    _input: usize,
    _output: usize,
    _output_gradient: usize,
    _addend_gradient: usize,
    _input_gradient: usize,
    _weight: usize,
    _activation: usize,
    bytes: Out<'_, usize>,
) -> Status {
    answer(bytes, 0)
}

/// Only a fused activation needs any, and PyTorch fuses none.
#[unsafe(no_mangle)]
extern "C" fn cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
    _handle: usize,
    _mode: c_int,
    _fused_ops: c_int,
    _activation: usize,
    _input: usize,
    bytes: Out<'_, usize>,
) -> Status {
    answer(bytes, 0)
}
