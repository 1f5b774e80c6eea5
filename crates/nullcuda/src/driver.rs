//! The driver's calls that compiled kernels need, and CUDA graphs.
//!
//! Triton and NVRTC compile with no GPU. Their kernels are loaded and launched here, and do nothing.

mod graphs;
mod modules;
pub mod unsupported;

use crate::{Out, SUCCESS, Status, answer};
use std::ffi::{c_char, c_int};

/// A device's handle is its number.
#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(out: Out<'_, c_int>, device: c_int) -> Status {
    answer(out, device)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(out: *mut c_char, room: c_int) -> Status {
    let name = &crate::card::Card::get().name;
    let length = name.len() as c_int;
    // SAFETY: the caller has so much room, and the name has so many bytes.
    unsafe { libc::snprintf(out, room as usize, c"%.*s".as_ptr(), length, name.as_ptr()) };
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(out: Out<'_, usize>, device: c_int) -> Status {
    answer(out, crate::device::capacity(device))
}

/// The one context that `cuCtxGetCurrent` gives.
#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<'_, usize>) -> Status {
    answer(context, 1)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(out: Out<'_, c_int>) -> Status {
    answer(out, crate::device::current())
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(out: Out<'_, c_int>) -> Status {
    answer(out, 13_000)
}

/// Triton asks for the size of `printf`'s buffer, and then sets it.
#[unsafe(no_mangle)]
extern "C" fn cuCtxGetLimit(out: Out<'_, usize>) -> Status {
    answer(out, 0)
}

/// A launcher asks for a pointer's address on the device, which is the pointer itself.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuPointerGetAttribute(
    out: *mut usize,
    attribute: c_int,
    address: usize,
) -> Status {
    const DEVICE_POINTER: c_int = 3;
    if attribute != DEVICE_POINTER {
        return crate::refusals::not_supported(
            c"this use of `cuPointerGetAttribute` cannot be simulated",
        );
    }
    // SAFETY: for this attribute, the caller has room for a pointer.
    answer(unsafe { &mut *out.cast() }, address)
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveClusters(out: Out<'_, c_int>) -> Status {
    answer(out, 2)
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(out: Out<'_, c_int>) -> Status {
    answer(out, 2)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(_status: Status, out: Out<'_, *const c_char>) -> Status {
    answer(out, c"an error of the simulated GPU".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, out: Out<'_, *const c_char>) -> Status {
    cuGetErrorString(status, out)
}
