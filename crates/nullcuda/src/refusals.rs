//! What cannot be simulated. The probe listens, so that a script is never blamed for it.

use crate::{INVALID_DEVICE, NOT_SUPPORTED, OUT_OF_MEMORY, SUCCESS, Status, fail};
use std::ffi::{CStr, CString, c_char};
use std::sync::OnceLock;

pub type Listener = extern "C" fn(*const c_char);

/// It gets the reason, and need not return.
static LISTENER: OnceLock<Listener> = OnceLock::new();

/// It is not one of NVIDIA's functions.
#[unsafe(no_mangle)]
extern "C" fn nullcuda_on_refusal(listener: Listener) {
    let _ = LISTENER.set(listener);
}

pub fn tell(reason: &CStr) {
    if let Some(listener) = LISTENER.get() {
        listener(reason.as_ptr());
    }
}

pub fn tell_text(reason: String) {
    tell(&CString::new(reason).expect("a reason has no zero byte"));
}

pub fn not_supported(reason: &CStr) -> Status {
    tell(reason);
    fail(NOT_SUPPORTED)
}

macro_rules! refuse {
    ($reason:literal: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Status {
            crate::refusals::not_supported($reason)
        }
    )*};
}
pub(crate) use refuse;

/// Each passes its own name to the function before the colon.
macro_rules! refuse_by_name {
    ($refuse:ident: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Status {
            $refuse(stringify!($name))
        }
    )*};
}
pub(crate) use refuse_by_name;

refuse! { c"a CUDA graph with a condition or a loop in it cannot be simulated":
    cudaGraphConditionalHandleCreate cudaStreamBeginCaptureToGraph
}
refuse! { c"sharing CUDA memory between processes cannot be simulated; send CPU tensors":
    cudaIpcGetMemHandle cudaIpcOpenMemHandle cudaIpcGetEventHandle cudaIpcOpenEventHandle
}

/// A call that this library lacks fails, in `unsupported.rs` or in NVIDIA's runtime. A caller that
/// cannot do without it then asks what the status means, and that is how we hear of it.
#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(status: Status) -> *const c_char {
    let text = match status {
        SUCCESS => c"no error",
        OUT_OF_MEMORY => c"out of memory",
        INVALID_DEVICE => c"invalid device ordinal",
        _ => {
            let name = crate::unsupported::last_call().map(|name| format!(": `{name}`"));
            let name = name.unwrap_or_default();
            tell_text(format!("this needs a CUDA call that the simulated GPU lacks{name}"));
            c"the simulated GPU lacks this call"
        }
    };
    text.as_ptr()
}
