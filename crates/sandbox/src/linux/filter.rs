//! Seccomp filters: small programs with which the kernel decides about each system call.

use libc::c_long;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};
use std::collections::BTreeMap;
use std::io;

/// On x86-64, every call has a second number with this bit set, for the rarely used x32 ABI.
const X32_BIT: u32 = 0x4000_0000;

/// A system call, by its number, and when it is meant.
#[derive(Clone, Copy)]
pub enum Match {
    Always(c_long),
    /// The argument at this index is other than this `int`.
    Unless(c_long, u8, i32),
    /// The argument at this index is this `int`.
    If(c_long, u8, i32),
    /// The argument at this index has this flag.
    WithFlag(c_long, u8, i32),
    /// The argument at this index is a pointer that is not null.
    WithPointer(c_long, u8),
}

/// A filter that gives `action`, a `SECCOMP_RET_` value, for these calls, and allows all others.
pub fn compile(matches: &[Match], action: u32) -> io::Result<BpfProgram> {
    let mut program = without_x32();
    program.extend(with_seccompiler(matches).map_err(io::Error::other)?);
    // seccompiler has no action that notifies a supervisor, so one that it has stands in for all.
    let stand_in = instruction(libc::BPF_RET, libc::SECCOMP_RET_LOG);
    program.iter_mut().filter(|it| **it == stand_in).for_each(|it| it.k = action);
    Ok(program)
}

/// The action that skips a call, and has it return this error. Zero is success.
pub fn errno(number: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | number as u32
}

fn with_seccompiler(matches: &[Match]) -> Result<BpfProgram, seccompiler::BackendError> {
    use SeccompCmpArgLen::{Dword, Qword};
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let mut rules: BTreeMap<c_long, Vec<SeccompRule>> = BTreeMap::new();
    for it in matches {
        let (call, condition) = match *it {
            Match::Always(call) => (call, None),
            Match::Unless(call, at, value) => (call, Some((at, Dword, Ne, value))),
            Match::If(call, at, value) => (call, Some((at, Dword, Eq, value))),
            Match::WithFlag(call, at, flag) => {
                (call, Some((at, Dword, MaskedEq(flag as u64), flag)))
            }
            Match::WithPointer(call, at) => (call, Some((at, Qword, Ne, 0))),
        };
        // A call with no rules always matches.
        let of_the_call = rules.entry(call).or_default();
        if let Some((at, length, comparison, value)) = condition {
            let condition = SeccompCondition::new(at, length, comparison, value as u64)?;
            of_the_call.push(SeccompRule::new(vec![condition])?);
        }
    }
    let processor = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Log, processor)?.try_into()
}

/// Or a program could make a refused call under its other number.
fn without_x32() -> BpfProgram {
    let load_the_number = instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0);
    let skip_if_lower =
        sock_filter { jf: 1, ..instruction(libc::BPF_JMP | libc::BPF_JGE, X32_BIT) };
    vec![load_the_number, skip_if_lower, instruction(libc::BPF_RET, errno(libc::ENOSYS))]
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
