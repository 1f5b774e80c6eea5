//! Matrix products through cuBLAS. They add up in plain `f32`: its default mode uses no TF32.

use crate::error::{Error, Result};
use crate::{Element, Span, View};
use nvidia::Library;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

type Handle = *mut c_void;
type Status = c_int;

// As in cublas_api.h and library_types.h.
const SUCCESS: Status = 0;
const ARCH_MISMATCH: Status = 8;
const NOT_SUPPORTED: Status = 15;
const OP_N: c_int = 0;
const OP_T: c_int = 1;
const R_32F: c_int = 0;
const R_16BF: c_int = 14;
const COMPUTE_32F: c_int = 68;
const GEMM_DEFAULT: c_int = -1;

/// `cublasGemmStridedBatchedEx`. Each matrix is its address, type, leading dimension and stride.
#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int,
    &f32, usize, c_int, c_int, i64, usize, c_int, c_int, i64,
    &f32, usize, c_int, c_int, i64,
    c_int, c_int, c_int,
) -> Status;

/// The functions that the engine calls.
pub struct Cublas {
    create: unsafe extern "C" fn(&mut Handle) -> Status,
    destroy: unsafe extern "C" fn(Handle) -> Status,
    set_workspace: unsafe extern "C" fn(Handle, usize, usize) -> Status,
    gemm: Gemm,
    _library: Library,
}

impl Cublas {
    /// The library has hundreds of megabytes, so a process loads it once, and keeps it.
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<std::result::Result<Cublas, String>> = OnceLock::new();
        LOADED.get_or_init(Self::load).as_ref().map_err(|why| Error::Device(why.clone()))
    }

    fn load() -> std::result::Result<Self, String> {
        let (_, library) = nvidia::load_cublas()?;
        let too_old = |_| "cuBLAS is too old: version 12 or 13 is needed".to_owned();
        // SAFETY: these are the functions' types in cuBLAS 12 and 13, and the library stays loaded.
        unsafe {
            Ok(Self {
                create: *library.get("cublasCreate_v2").map_err(too_old)?,
                destroy: *library.get("cublasDestroy_v2").map_err(too_old)?,
                set_workspace: *library.get("cublasSetWorkspace_v2").map_err(too_old)?,
                gemm: *library.get("cublasGemmStridedBatchedEx").map_err(too_old)?,
                _library: library,
            })
        }
    }
}

pub struct Blas {
    cublas: &'static Cublas,
    handle: Handle,
    /// The address and size of the workspace that cuBLAS was last given.
    workspace: Cell<Option<(usize, usize)>>,
}

fn check(status: Status) -> Result<()> {
    match status {
        SUCCESS => Ok(()),
        _ => Err(Error::Device(format!("cuBLAS failed (with cublasStatus_t {status})"))),
    }
}

fn int(size: usize) -> Result<c_int> {
    size.try_into().map_err(|_| Error::Shape(format!("cuBLAS takes sizes below 2^31, not {size}")))
}

impl Blas {
    pub fn new(cublas: &'static Cublas) -> Result<Self> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: it only writes the handle.
        check(unsafe { (cublas.create)(&mut handle) })?;
        Ok(Self { cublas, handle, workspace: Cell::new(None) })
    }

    /// False if cuBLAS has no `bf16` product for this card. It has then done nothing.
    ///
    /// # Safety
    /// The kernel has passed `bounds::check`.
    pub unsafe fn matmul(
        &self,
        out: Span<'_>,
        [a, b]: [View<'_>; 2],
        add: bool,
        workspace: Span<'_>,
    ) -> Result<bool> {
        let Span { address, bytes, .. } = workspace;
        if self.workspace.get() != Some((address, bytes)) {
            // SAFETY: the workspace is live, and is set again before any product that has another.
            check(unsafe { (self.cublas.set_workspace)(self.handle, address, bytes) })?;
            self.workspace.set(Some((address, bytes)));
        }
        let batch = int(a.layout.shape[0])?;
        let m = int(a.layout.shape[1])?;
        let k = int(b.layout.shape[1])?;
        let n = int(b.layout.shape[2])?;
        let a = Operand::new(a)?;
        let b = Operand::new(b)?;
        let dtype = if out.element == Element::BF16 { R_16BF } else { R_32F };
        // out = alpha * a * b + beta * out
        let alpha = 1.0;
        let beta = f32::from(add);
        // cuBLAS goes column by column, so it sees each matrix transposed: ask for outᵀ = bᵀ aᵀ.
        // SAFETY: the operands describe the views that were checked, and all three have one type.
        #[rustfmt::skip]
        let status = unsafe {
            (self.cublas.gemm)(
                self.handle, b.operation, a.operation, n, m, k,
                &alpha, b.first, dtype, b.leading, b.batch_stride, a.first, dtype, a.leading, a.batch_stride,
                &beta, out.address, dtype, n, i64::from(m) * i64::from(n),
                batch, COMPUTE_32F, GEMM_DEFAULT,
            )
        };
        match status {
            ARCH_MISMATCH | NOT_SUPPORTED if dtype == R_16BF => Ok(false),
            _ => check(status).map(|()| true),
        }
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle came from `create`, and is not used again.
        unsafe { (self.cublas.destroy)(self.handle) };
    }
}

struct Operand {
    first: usize,
    operation: c_int,
    leading: c_int,
    batch_stride: i64,
}

impl Operand {
    fn new(View { span, layout }: View<'_>) -> Result<Self> {
        let by_rows = layout.row_pitch().map(|pitch| (OP_N, pitch));
        let by_columns = layout.column_pitch().map(|pitch| (OP_T, pitch));
        let (operation, pitch) =
            by_rows.or(by_columns).expect("`Array::matmul` copies other layouts");
        Ok(Self {
            first: span.address + layout.offset * span.element.size(),
            operation,
            leading: int(pitch)?,
            batch_stride: layout.strides[0] as i64,
        })
    }
}
