//! A CUDA runtime that computes nothing. Preloaded under a stock PyTorch, it lets PyTorch's own
//! allocator and autograd run with no GPU, so that their byte counts can be read.
//!
//! | variable | sets | default |
//! |---|---|---|
//! | `NULLCUDA_DEVICES` | the number of devices | 1 |
//! | `NULLCUDA_CARD` | their compute capability, multiprocessors and name, as in `9,0,132,NVIDIA H100` | an RTX 3090's |
//! | `NULLCUDA_L2` | the bytes of their L2 cache | 6 MiB |
//! | `NULLCUDA_BYTES` | the capacity of each, or a list of them with commas | 80 GiB |
//! | `NULLCUDA_CONTEXT` | how many of those bytes the CUDA context takes | 0 |
//! | `NULLCUDA_LARGEST_UPLOAD` | the most bytes that a copy to a device really writes | 1 MiB |
//! | `NULLCUDA_LOCAL_NCCL` | with `1`, that one process may use NCCL among its devices | refused |
//!
//! Each function has the name and the contract of NVIDIA's. Arguments that it has no use for are
//! left off its end, which C's calling convention allows.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, non_snake_case)]

mod card;
mod cudnn;
mod device;
mod driver;
mod entry_points;
mod kernels;
mod managed;
mod memory;
mod nccl;
mod no_ops;
mod nvml;
mod pinned;
mod refusals;
mod unsupported;
mod virtual_memory;

use std::cell::Cell;
use std::ffi::c_int;

type Status = c_int;

const SUCCESS: Status = 0;
const OUT_OF_MEMORY: Status = 2;
const INVALID_DEVICE: Status = 101;
const NOT_SUPPORTED: Status = 801;

thread_local! {
    static LAST_ERROR: Cell<Status> = const { Cell::new(SUCCESS) };
}

fn fail(status: Status) -> Status {
    LAST_ERROR.set(status);
    status
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    LAST_ERROR.replace(SUCCESS)
}

/// Where a function puts its result. It may not have been initialised.
type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

fn answer<T>(out: Out<'_, T>, value: T) -> Status {
    out.write(value);
    SUCCESS
}
