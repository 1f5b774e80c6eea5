"""Gathers what is known of this process, and has the `leaklings` command explain it."""

import sys
from types import ModuleType

from ..faults import ProbeError, guarded
from . import program
from .reply import Answer
from .schema import Process, Why

OLDEST_PYTORCH = "2.8"


def ask_now() -> Answer:
    return ask(gather())


def ask(process: Process) -> Answer:
    return Answer(**program.ask(Why(process)))


def without_a_gpu() -> Process | None:
    """`None` if there is one in use. It neither imports PyTorch nor initialises CUDA."""
    torch = sys.modules.get("torch")
    if torch is None:
        return Process()
    return None if torch.cuda.is_initialized() else Process(str(torch.__version__))


def check_pytorch(torch: ModuleType) -> None:
    if torch.__version__ < OLDEST_PYTORCH:
        raise ProbeError(f"this is PyTorch {torch.__version__}, and leaklings needs {OLDEST_PYTORCH} or later.")
    if torch.cuda.is_initialized() and torch.cuda.get_allocator_backend() != "native":
        raise ProbeError("only PyTorch's own allocator lists its blocks; take `backend:` out of its settings.")


def handled_error() -> BaseException | None:
    """The program's own. pdb runs what is typed while it handles an error of its own: there is no such command."""
    error = sys.exc_info()[1]
    if isinstance(error, AttributeError) and error.__traceback__:
        if error.__traceback__.tb_frame.f_globals.get("__name__") == "cmd":
            return error.__context__
    return error


@guarded
def gather() -> Process:
    if process := without_a_gpu():
        return process
    check_pytorch(sys.modules["torch"])
    from ..tracker import Tracker
    from . import look
    from .recording import Memento, Recording

    process = look.describe_the_process()
    last = Memento.last
    if Tracker.current:
        known = look.Knowledge.of(Tracker.current)
    else:
        known = last.knowledge() if last else look.Knowledge.of_nothing()
    if Recording.current:
        process.watch = Recording.current.so_far()
    elif last and last.is_up_to_date():
        process.watch = last.watched
    handled = handled_error()
    process.capture = look.take(known, "End", handled)
    # A prompt's last error is older than what has been watched since.
    process.oom = look.wanted_by(handled or (None if process.watch else getattr(sys, "last_value", None)))
    return process
