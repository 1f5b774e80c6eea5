"""With no GPU, hands each marked test to a second pytest that has a simulated one, and reports what that says.

A simulated GPU must be there as a process starts, and the other tests must not see it. The child collects
only the modules that it is asked about. So this pytest still chooses the tests and their order, and under
xdist each worker has a child of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from multiprocessing import Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..faults import ProbeError
from ..live import program
from . import MARKER
from .stand_ins import stand_ins_for

if TYPE_CHECKING:
    from .simulation import Simulation

# A test's file, and the names of its classes and its function. Its id may differ from process to process.
Key = tuple[str, tuple[str, ...]]

START = "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
SECONDS_TO_END = 60
LOG_SHOWN = 3000


def key_of(item: pytest.Item) -> Key:
    inside = [node.name for node in item.listchain() if node.parent and node.parent.path == item.path]
    return str(item.path), tuple(inside)


class Child:
    def __init__(self, config: pytest.Config) -> None:
        command = [program.find(), "live"]
        if card := config.getoption("simulate_gpu"):
            command.append(f"--gpu={card}")
        self.scratch = tempfile.TemporaryDirectory(prefix="leaklings-pytest-")
        self.log = Path(self.scratch.name, "log")
        self.connection, theirs = Pipe()
        arguments = arguments_for_a_child(config, theirs.fileno(), self.scratch.name)
        command += ["--", sys.executable, "-c", START, json.dumps(list(map(str, sys.path))), *arguments]
        with theirs, self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=config.invocation_params.dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
            )

    def ask(self, *request: object) -> Any:
        try:
            self.connection.send(request)
            return self.connection.recv()
        except (EOFError, OSError):
            self.process.wait()
            printed = self.log.read_text(errors="replace").strip()[-LOG_SHOWN:]
            raise ProbeError(f"the pytest that had the simulated GPU has ended. It printed:\n{printed}") from None

    def close(self) -> None:
        """It tears its fixtures down as its connection closes."""
        self.connection.close()
        try:
            self.process.wait(SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.scratch.cleanup()


def arguments_for_a_child(config: pytest.Config, connection: int, scratch: str) -> list[str]:
    """The user's own, since fixtures may read them. Ours keep it from this pytest's files, and from its choices."""
    own = ["-p", f"{__package__}.child", f"--leaklings-connection={connection}", "--capture=fd", "--maxfail=0"]
    own.append(f"--basetemp={os.path.join(scratch, 'tmp')}")
    if config.pluginmanager.has_plugin("cacheprovider"):
        own += ["-o", f"cache_dir={os.path.join(scratch, 'cache')}"]
    for option, argument in [("numprocesses", "-n0"), ("no_cov", "--no-cov"), ("xmlpath", "--junitxml=")]:
        if hasattr(config.option, option):
            own.append(argument)
    given = list(map(str, config.invocation_params.args))
    end = given.index("--") if "--" in given else len(given)
    return [*given[:end], *own, *given[end:]]


class Parent:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.child: Child | None = None
        # In the child itself, there is one.
        self.simulation: Simulation | None = getattr(config.option, "leaklings_simulation", None)

    def has_its_gpu(self) -> bool:
        import torch

        return bool(self.simulation or (torch.cuda.is_available() and not self.config.getoption("simulate_gpu")))

    def obstacle(self) -> str | None:
        """Why a marked test can have no GPU, real or simulated."""
        if "torch" not in sys.modules and find_spec("torch") is None:
            return "this Python has no PyTorch."
        import torch

        if not torch.backends.cuda.is_built():
            return f"PyTorch {torch.__version__} has no CUDA. Install a CUDA build, which needs no GPU."
        if sys.platform != "linux" and not self.has_its_gpu():
            return "a GPU can be simulated only on Linux. Run the tests in WSL or in a Linux container."
        return None

    def needs_a_child(self) -> bool:
        return not self.obstacle() and not self.has_its_gpu()

    def ask(self, *request: object) -> Any:
        """If the child has died, the next request starts another."""
        try:
            self.child = self.child or Child(self.config)
            return self.child.ask(*request)
        except ProbeError:
            self.pytest_sessionfinish()
            raise

    def collect(self, module: pytest.Module) -> list[pytest.Item | pytest.Collector]:
        """Nothing if the child fares no better."""
        try:
            return stand_ins_for(module, self.ask("collect", str(module.path)))
        except ProbeError:
            return []

    def run(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        hook = item.ihook
        hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self.reports_on(item):
            report.nodeid = item.nodeid
            if report.when == "teardown" and self.config.getoption("capture") == "no":
                print(report.capstdout, end="")
            hook.pytest_runtest_logreport(report=report)
        # An earlier test has left its module's fixtures for this one to tear down.
        ending = pytest.CallInfo.from_call(lambda: tear_down_all_but(nextitem, item.session), "teardown")
        if ending.excinfo:
            hook.pytest_runtest_logreport(report=pytest.TestReport.from_item_and_call(item, ending))
        hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def reports_on(self, item: pytest.Item) -> list[pytest.TestReport]:
        from .checking import NOT_CHECKED, make_an_error

        # The child keeps the fixtures that the next marked test shares.
        later = item.session.items[item.session.items.index(item) + 1 :]
        following = next((key_of(it) for it in later if it.get_closest_marker(MARKER)), None)
        try:
            replies = self.ask("run", key_of(item), following)
            if isinstance(replies, str):
                raise ProbeError(replies)
        except ProbeError as error:
            setup = pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "setup")
            make_an_error(setup, f"{NOT_CHECKED} {error}")
            return [setup, pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown")]
        return [self.config.hook.pytest_report_from_serializable(config=self.config, data=it) for it in replies]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if self.child:
            self.child.close()
            self.child = None


def tear_down_all_but(needed: pytest.Item | None, session: pytest.Session) -> None:
    """pytest has no public way to do this without running a test."""
    session._setupstate.teardown_exact(needed)  # noqa: SLF001
