//! The driver's functions by name. PyTorch asks the runtime for them, and does not link them.

use crate::driver::unsupported;
use crate::memory::lock;
use crate::{NOT_SUPPORTED, Out, SUCCESS, Status};
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::sync::Mutex;

/// The names that were asked for, and that this library lacks.
static LACKING: Mutex<Vec<CString>> = Mutex::new(Vec::new());

/// PyTorch insists on finding some twenty functions, of which a job calls a few. So every name is
/// found, even one that is newer than this library. It stops the job only if it is called.
extern "C" fn lacking<const INDEX: usize>() -> Status {
    let name = lock(&LACKING).get(INDEX).map(|name| name.to_string_lossy().into_owned());
    unsupported::refuse(name.as_deref().unwrap_or("cu…"))
}

/// A function that knows its name. There are enough for all that PyTorch asks for.
fn stand_in_for(name: &CStr) -> *mut c_void {
    macro_rules! numbered {
        ($($index:literal)*) => { [$(lacking::<$index> as *mut c_void),*] };
    }
    let functions = numbered!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
    let mut names = lock(&LACKING);
    names.push(name.to_owned());
    functions.get(names.len() - 1).copied().unwrap_or(lacking::<{ usize::MAX }> as *mut c_void)
}

/// Newer releases of PyTorch call this in every job, if they find it. This driver logs nothing.
#[unsafe(no_mangle)]
extern "C" fn cuLogsRegisterCallback() -> Status {
    NOT_SUPPORTED
}

fn find(name: &CStr) -> *mut c_void {
    // SAFETY: this loads nothing. `build.rs` gives this library the driver's name.
    let own =
        unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    // A caller asks for `cuMemGetInfo`, and means what the driver exports as `cuMemGetInfo_v2`.
    let with_suffix = |suffix: &str| {
        let symbol = CString::new([name.to_bytes(), suffix.as_bytes()].concat()).ok()?;
        // SAFETY: the library is loaded, and the symbol is a C string.
        Some(unsafe { libc::dlsym(own, symbol.as_ptr()) }).filter(|function| !function.is_null())
    };
    with_suffix("_v2").or_else(|| with_suffix("")).unwrap_or_else(|| stand_in_for(name))
}

/// CUDA 12. `result` is a `cudaDriverEntryPointQueryResult`, for a caller that wants one.
#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDriverEntryPoint(
    name: *const c_char,
    out: Out<'_, *mut c_void>,
    _flags: u64,
    result: Option<Out<'_, c_int>>,
) -> Status {
    // SAFETY: the caller gives a C string.
    out.write(find(unsafe { CStr::from_ptr(name) }));
    if let Some(result) = result {
        result.write(SUCCESS);
    }
    SUCCESS
}

/// CUDA 12.5 and later.
#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDriverEntryPointByVersion(
    name: *const c_char,
    out: Out<'_, *mut c_void>,
    _version: c_uint,
    flags: u64,
    result: Option<Out<'_, c_int>>,
) -> Status {
    // SAFETY: the contract is the same.
    unsafe { cudaGetDriverEntryPoint(name, out, flags, result) }
}
