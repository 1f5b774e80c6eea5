//! Calls that only have to succeed.

use crate::{NOT_SUPPORTED, Out, Status, answer};
use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicUsize, Ordering};

macro_rules! succeed {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $crate::Status {
            $crate::SUCCESS
        }
    )*};
}
pub(crate) use succeed;

/// Each makes a handle that is like no other, and that nothing ever looks into.
macro_rules! make_handle {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(handle: Out<'_, usize>) -> Status {
            answer(handle, new_handle())
        }
    )*};
}

/// The smallest numbers stand for CUDA's default streams.
static NEXT_HANDLE: AtomicUsize = AtomicUsize::new(4096);

pub fn new_handle() -> usize {
    NEXT_HANDLE.fetch_add(16, Ordering::Relaxed)
}

succeed! {
    cudaPeekAtLastError cudaFuncSetAttribute
    cudaMemset cudaMemsetAsync cudaMemcpyPeerAsync cudaDeviceSynchronize cudaHostRegister cudaHostUnregister
    cudaStreamSynchronize cudaStreamQuery cudaStreamDestroy
    cudaEventQuery cudaEventSynchronize cudaEventDestroy
    cudaThreadExchangeStreamCaptureMode cudaProfilerStart cudaProfilerStop cuInit
}
make_handle! { cudaEventCreate cudaEventCreateWithFlags cudaStreamCreate cudaStreamCreateWithFlags cudaStreamCreateWithPriority }

// For Triton's kernels, and those that PyTorch compiles as it runs, such as that of `erfinv`.
succeed! {
    cuLaunchKernel cuLaunchKernelEx cuLaunchCooperativeKernel cuCtxSetCurrent cuCtxSetLimit
    cuFuncSetAttribute cuFuncSetCacheConfig cuModuleUnload cuTensorMapEncodeTiled cuTensorMapEncodeIm2col
}

succeed! { cudaGraphLaunch cudaGraphUpload cudaGraphDestroy cudaGraphExecDestroy }
succeed! { cudaGraphRetainUserObject cudaUserObjectRelease }
make_handle! { cudaGraphInstantiate cudaGraphInstantiateWithFlags cudaUserObjectCreate }

succeed! {
    cublasDestroy_v2 cublasSetStream_v2 cublasSetWorkspace_v2 cublasSetMathMode cublasGetMathMode
    cublasSetPointerMode_v2 cublasGetPointerMode_v2
    cublasSgemm_v2 cublasSgemv_v2 cublasSdot_v2 cublasSgemmStridedBatched
    cublasDgemm_v2 cublasDgemv_v2 cublasDdot_v2 cublasDgemmStridedBatched
    cublasCgemm_v2 cublasCgemv_v2 cublasCdotu_v2 cublasCdotc_v2 cublasCgemmStridedBatched
    cublasZgemm_v2 cublasZgemv_v2 cublasZdotu_v2 cublasZdotc_v2 cublasZgemmStridedBatched
    cublasHgemm cublasHgemmStridedBatched
    cublasGemmEx cublasSgemmEx cublasDotEx cublasGemmBatchedEx cublasGemmStridedBatchedEx
    cublasLtMatmul cublasLtMatmulDescDestroy cublasLtMatrixLayoutDestroy cublasLtMatmulPreferenceDestroy
    cublasLtMatmulDescSetAttribute cublasLtMatrixLayoutSetAttribute cublasLtMatmulPreferenceSetAttribute
}
make_handle! {
    cublasCreate_v2 cublasLtCreate
    cublasLtMatmulDescCreate cublasLtMatrixLayoutCreate cublasLtMatmulPreferenceCreate
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulAlgoGetHeuristic(
    _handle: usize,
    _operation: usize,
    _a: usize,
    _b: usize,
    _c: usize,
    _d: usize,
    _preference: usize,
    _wanted: c_int,
    _results: usize,
    found: Out<'_, c_int>,
) -> Status {
    answer(found, 1)
}

/// Priorities change no figure, so none is kept.
#[unsafe(no_mangle)]
extern "C" fn cudaStreamGetPriority(_stream: usize, priority: Out<'_, c_int>) -> Status {
    answer(priority, 0)
}

/// Scripts divide by it, so it is not zero.
#[unsafe(no_mangle)]
extern "C" fn cudaEventElapsedTime(milliseconds: Out<'_, f32>) -> Status {
    answer(milliseconds, 1.0)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<'_, usize>) -> Status {
    answer(context, 1)
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(
    _device: c_int,
    flags: Out<'_, c_uint>,
    is_active: Out<'_, c_int>,
) -> Status {
    flags.write(0);
    answer(is_active, 1)
}

/// NVRTC asks for the driver's private functions, and does without them if this fails.
/// So does NVIDIA's runtime, for a call that this library lacks, and it passes the status on.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable() -> Status {
    NOT_SUPPORTED
}
