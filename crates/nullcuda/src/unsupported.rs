//! Calls of CUDA's runtime that fail here, as they would in NVIDIA's, but leave their names.
//!
//! A caller may do without one, so it does not stop the job by itself. See `cudaGetErrorString`.

use crate::{NOT_SUPPORTED, Status, refusals};
use std::cell::Cell;

thread_local! {
    static LAST_CALL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

pub fn last_call() -> Option<&'static str> {
    LAST_CALL.take()
}

fn note(name: &'static str) -> Status {
    LAST_CALL.set(Some(name));
    NOT_SUPPORTED
}

refusals::refuse_by_name! { note:
    cudaChooseDevice cudaCreateTextureObject cudaCtxResetPersistingL2Cache cudaDestroyTextureObject
    cudaDeviceDisablePeerAccess cudaDeviceEnablePeerAccess cudaDeviceFlushGPUDirectRDMAWrites
    cudaDeviceGetByPCIBusId cudaDeviceGetCacheConfig cudaDeviceGetDefaultMemPool
    cudaDeviceGetGraphMemAttribute cudaDeviceGetHostAtomicCapabilities cudaDeviceGetLimit
    cudaDeviceGetMemPool cudaDeviceGetP2PAtomicCapabilities cudaDeviceGetP2PAttribute
    cudaDeviceGetPCIBusId cudaDeviceGetSharedMemConfig cudaDeviceGetTexture1DLinearMaxWidth
    cudaDeviceGraphMemTrim cudaDeviceReset cudaDeviceSetCacheConfig cudaDeviceSetGraphMemAttribute
    cudaDeviceSetLimit cudaDeviceSetMemPool cudaDeviceSetSharedMemConfig cudaFreeAsync
    cudaFuncGetName cudaFuncGetParamInfo cudaFuncSetCacheConfig cudaFuncSetSharedMemConfig
    cudaGetDeviceFlags cudaGetExportTable cudaGetFuncBySymbol cudaGetKernel cudaGetSymbolAddress
    cudaGetSymbolSize cudaGetTextureObjectResourceDesc cudaGetTextureObjectResourceViewDesc
    cudaGetTextureObjectTextureDesc cudaHostGetDevicePointer cudaHostGetFlags cudaInitDevice
    cudaIpcCloseMemHandle cudaKernelSetAttributeForDevice cudaLaunchHostFunc
    cudaLibraryEnumerateKernels cudaLibraryGetGlobal cudaLibraryGetKernel cudaLibraryGetKernelCount
    cudaLibraryGetManaged cudaLibraryGetUnifiedFunction cudaLibraryLoadData cudaLibraryLoadFromFile
    cudaLibraryUnload cudaMalloc3D cudaMallocAsync cudaMallocFromPoolAsync cudaMallocHost
    cudaMallocPitch cudaMemAdvise cudaMemDiscardAndPrefetchBatchAsync cudaMemDiscardBatchAsync
    cudaMemGetDefaultMemPool cudaMemGetMemPool cudaMemPoolCreate cudaMemPoolDestroy
    cudaMemPoolExportPointer cudaMemPoolExportToShareableHandle cudaMemPoolGetAccess
    cudaMemPoolGetAttribute cudaMemPoolImportFromShareableHandle cudaMemPoolImportPointer
    cudaMemPoolSetAccess cudaMemPoolSetAttribute cudaMemPoolTrimTo cudaMemPrefetchBatchAsync
    cudaMemRangeGetAttribute cudaMemRangeGetAttributes cudaMemSetMemPool cudaMemcpy2D
    cudaMemcpy2DAsync cudaMemcpy3D cudaMemcpy3DAsync cudaMemcpy3DBatchAsync cudaMemcpy3DPeer
    cudaMemcpy3DPeerAsync cudaMemcpyBatchAsync cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync
    cudaMemcpyPeer cudaMemcpyToSymbol cudaMemcpyToSymbolAsync cudaMemset2D cudaMemset2DAsync
    cudaMemset3D cudaMemset3DAsync cudaOccupancyAvailableDynamicSMemPerBlock
    cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveClusters
    cudaOccupancyMaxPotentialClusterSize cudaSetDeviceFlags cudaSetValidDevices
    cudaStreamAddCallback cudaStreamAttachMemAsync cudaStreamCopyAttributes cudaStreamGetAttribute
    cudaStreamGetDevice cudaStreamGetFlags cudaStreamGetId cudaStreamSetAttribute
    cudaStreamUpdateCaptureDependencies
}
