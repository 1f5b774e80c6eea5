//! Launches of kernels that were compiled ahead of time. They do nothing, and the probe hears whose they are.

use crate::memory::lock;
use crate::no_ops::succeed;
use crate::refusals::Listener;
use crate::{Out, SUCCESS, Status, answer};
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Mutex, OnceLock};

/// It gets the path of a kernel's library, at that kernel's first launch.
static LISTENER: OnceLock<Listener> = OnceLock::new();
static LAUNCHED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// It is not one of NVIDIA's functions.
#[unsafe(no_mangle)]
extern "C" fn nullcuda_on_new_kernel(listener: Listener) {
    let _ = LISTENER.set(listener);
}

/// A kernel is known by the address of its stub, in the host's code.
#[unsafe(no_mangle)]
extern "C" fn cudaLaunchKernel(stub: *const c_void) -> Status {
    let Some(listener) = LISTENER.get() else { return SUCCESS };
    let is_new = lock(&LAUNCHED).insert(stub.addr());
    let mut symbol = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address, and has filled `symbol` in unless it returns zero.
    unsafe {
        if is_new && libc::dladdr(stub, symbol.as_mut_ptr()) != 0 {
            listener(symbol.assume_init().dli_fname);
        }
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cudaLaunchKernelExC(_configuration: usize, stub: *const c_void) -> Status {
    cudaLaunchKernel(stub)
}

#[unsafe(no_mangle)]
extern "C" fn cudaLaunchCooperativeKernel(stub: *const c_void) -> Status {
    cudaLaunchKernel(stub)
}

/// CUDA 13 launches by a handle. Here that is the stub itself.
#[unsafe(no_mangle)]
extern "C" fn __cudaGetKernel(handle: Out<'_, *const c_void>, stub: *const c_void) -> Status {
    answer(handle, stub)
}

#[unsafe(no_mangle)]
extern "C" fn __cudaLaunchKernel(handle: *const c_void) -> Status {
    cudaLaunchKernel(handle)
}

succeed! { __cudaPushCallConfiguration __cudaPopCallConfiguration }
