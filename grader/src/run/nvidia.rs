//! Whether NVIDIA's libraries are installed. Without a driver, the engine's CUDA back end is not
//! even built.

pub fn has_driver() -> bool {
    ["libcuda.so.1", "libcuda.so", "nvcuda.dll"].into_iter().any(loads)
}

pub fn has_cublas() -> bool {
    ["libcublas.so.13", "libcublas.so.12", "libcublas.so", "cublas64_13.dll", "cublas64_12.dll"]
        .into_iter()
        .any(loads)
}

/// Only the system's loader knows all the places where it looks.
#[allow(unsafe_code)]
fn loads(name: &str) -> bool {
    // SAFETY: NVIDIA's libraries may be loaded into any program, and nothing in them is called.
    // They stay loaded, since unloading is the part that can go wrong.
    unsafe { libloading::Library::new(name) }.map(std::mem::forget).is_ok()
}
