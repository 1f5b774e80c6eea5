"""Has a forked process confine itself, with the restrictions that `crates/sandbox` has made for it."""

import ctypes
import os
import struct

from leaklings.launch import FAULT_STATUS, exit_now

PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38
SECCOMP_MODE_FILTER = 2
LANDLOCK_RESTRICT_SELF = 446

libc = ctypes.CDLL(None, use_errno=True)


def confine(ruleset: int, filters: list[list[list[int]]]) -> None:
    """It binds only the calling thread, but that is the only one that a fork has."""
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0)
    check(libc.syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)
    for instructions in filters:
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *fields) for fields in instructions))
        program = ctypes.create_string_buffer(struct.pack("HP", len(instructions), ctypes.addressof(code)))
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program))


def prctl(option: int, first: int, second: int) -> None:
    check(libc.prctl(option, *map(ctypes.c_ulong, [first, second, 0, 0])))


def check(result: int) -> None:
    if result != 0:
        print(f"the sandbox cannot be entered: {os.strerror(ctypes.get_errno())}")
        exit_now(FAULT_STATUS)
