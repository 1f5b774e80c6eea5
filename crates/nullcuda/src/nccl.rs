//! A NCCL that sends nothing, and waits for no other rank. The probe gives small collectives their values.

use crate::device::setting;
use crate::no_ops::succeed;
use crate::refusals::{not_supported, refuse};
use crate::{Out, SUCCESS, Status, answer};
use std::ffi::c_int;

/// What a communicator is, here: all that is ever asked of one.
struct Communicator {
    ranks: c_int,
    own: c_int,
}

/// A process makes only a few, so they are never freed.
fn new(out: Out<'_, &'static Communicator>, ranks: c_int, own: c_int) -> Status {
    answer(out, Box::leak(Box::new(Communicator { ranks, own })))
}

#[repr(C)]
struct UniqueId([u8; 128]);

#[unsafe(no_mangle)]
extern "C" fn ncclGetUniqueId(out: Out<'_, UniqueId>) -> Status {
    answer(out, UniqueId([0; 128]))
}

macro_rules! initialise {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(out: Out<'_, &'static Communicator>, ranks: c_int, _id: UniqueId, own: c_int) -> Status {
            new(out, ranks, own)
        }
    )*};
}
initialise! { ncclCommInitRank ncclCommInitRankConfig }

#[unsafe(no_mangle)]
extern "C" fn ncclCommInitRankScalable(
    out: Out<'_, &'static Communicator>,
    ranks: c_int,
    own: c_int,
) -> Status {
    new(out, ranks, own)
}

/// For `DataParallel`. Its collectives have values only where the probe has said that it supplies them.
#[unsafe(no_mangle)]
unsafe extern "C" fn ncclCommInitAll(outs: *mut &'static Communicator, ranks: c_int) -> Status {
    if setting::<u8>("NULLCUDA_LOCAL_NCCL").is_none() {
        return not_supported(c"NCCL within one process cannot be simulated here");
    }
    for own in 0..ranks {
        // SAFETY: the caller has room for one communicator for each rank.
        unsafe { outs.add(own as usize).write(Box::leak(Box::new(Communicator { ranks, own }))) };
    }
    SUCCESS
}

/// Only the other ranks could tell how many have the same colour. PyTorch keeps its own count.
#[unsafe(no_mangle)]
extern "C" fn ncclCommSplit(
    parent: &Communicator,
    _colour: c_int,
    key: c_int,
    out: Out<'_, &'static Communicator>,
) -> Status {
    new(out, parent.ranks, key)
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommCount(communicator: &Communicator, out: Out<'_, c_int>) -> Status {
    answer(out, communicator.ranks)
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommUserRank(communicator: &Communicator, out: Out<'_, c_int>) -> Status {
    answer(out, communicator.own)
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommGetAsyncError(_communicator: usize, out: Out<'_, Status>) -> Status {
    answer(out, SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn ncclRedOpCreatePreMulSum(out: Out<'_, c_int>) -> Status {
    answer(out, 0)
}

succeed! {
    ncclAllGather ncclAllReduce ncclAlltoAll ncclBcast ncclBroadcast ncclReduce ncclReduceScatter
    ncclGather ncclScatter ncclSend ncclRecv ncclGroupStart ncclGroupEnd ncclRedOpDestroy
    ncclCommRegister ncclCommDeregister ncclCommAbort ncclCommFinalize ncclCommDestroy
}

refuse! { c"NCCL's own allocator and symmetric memory cannot be simulated; switch them off":
    ncclMemAlloc ncclCommWindowRegister ncclDevCommCreate
}
