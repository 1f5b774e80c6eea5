"""Measures a marked test in the process that runs it, and puts the verdict in its report."""

import functools
import inspect
import sys
import unittest
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from .. import faults
from ..faults import ProbeError, guarded
from ..live import program, question
from ..live.watch import attach
from ..patches import Patches
from . import IS_AN_ERROR, MARKER, NOTES, parent_of
from .limits import BadMarker, Limits, limits_of

if TYPE_CHECKING:
    from .gauge import Gauge
    from .simulation import Simulation

NOT_CHECKED = "The test's GPU memory could not be checked:"
MADE_UP = (
    "The test has failed on a simulated GPU, after it had read values that the simulation made up. On a real one it "
    "may pass. Keep its assertions about values in a test without this marker."
)
SIMULATED = "ran on a simulated GPU, which computes only small tensors' values."


@dataclass
class Check:
    """That of one test. It has only text, so it keeps no tensor alive."""

    limits: Limits = field(default_factory=Limits)
    # How the test has broken its limits.
    failure: str | None = None
    # Why they could not be checked.
    error: str | None = None


CHECK = pytest.StashKey[Check]()


class Checking:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.simulation: Simulation | None = parent_of(config).simulation
        self.gauge: Gauge | None = None
        # They last from a test's setup to its teardown, and from its first line to its last.
        self.around_the_test, self.around_the_body = Patches(), Patches()

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """pytest calls it after the hook that skips a test, and before that which sets its fixtures up."""
        if not item.get_closest_marker(MARKER):
            return
        check = item.stash[CHECK] = Check()
        try:
            check.limits = limits_of(item)
            if obstacle := parent_of(self.config).obstacle():
                raise ProbeError(obstacle)
            question.check_pytorch(sys.modules["torch"])
        except BadMarker as error:
            check.error = str(error)
        except ProbeError as error:
            check.error = f"{NOT_CHECKED} {error}"
        if check.error:
            pytest.fail(check.error, pytrace=False)
        if self.simulation:
            self.simulation.forget_the_last_test()
        if faults.on_fault is faults.raise_error:
            self.around_the_test.replace(faults, "on_fault", functools.partial(note_and_raise, check))

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        if CHECK not in item.stash:
            yield
        elif isinstance(item, pytest.Function) and is_a_plain_test_case(item):
            # `setUp` and `tearDown` run inside this hook, and are no part of the body.
            item.obj = self.measured(item, item.obj)
            yield
        else:
            self.begin(item)
            outcome = yield
            self.end(item, outcome.excinfo and outcome.excinfo[1])

    def measured(self, item: pytest.Item, method: Callable[[], None]) -> Callable[[], None]:
        @functools.wraps(method)
        def call() -> None:
            __tracebackhide__ = True
            self.begin(item)
            try:
                method()
            except BaseException as error:
                self.end(item, error)
                raise
            self.end(item, None)

        return call

    def begin(self, item: pytest.Item) -> None:
        try:
            self.gauge = new_gauge(item, self.around_the_body)
        except ProbeError as error:
            item.stash[CHECK].error = f"{NOT_CHECKED} {error}"

    def end(self, item: pytest.Item, raised: BaseException | None) -> None:
        """A test that has raised keeps its own failure."""
        check, gauge, self.gauge = item.stash[CHECK], self.gauge, None
        try:
            with self.around_the_body:
                if gauge and raised is None:
                    reply = program.ask(gauge.question())
                    text = "\n".join(reply["text"])
                    check.failure = text if reply["outcome"] == "failed" else None
                    check.error = check.error or (text if reply["outcome"] == "error" else None)
                elif gauge and (process := gauge.at_the_oom_of(raised)):
                    item.add_report_section("call", MARKER, question.ask(process).text)
        except ProbeError as error:
            check.error = check.error or f"{NOT_CHECKED} {error}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo) -> Generator[None, Any, None]:
        check = item.stash.get(CHECK, Check())
        if call.when == "teardown":
            self.around_the_test.close()
        failure, check.failure = check.failure, None
        if failure and not call.excinfo:
            # As if the test had raised it, so that `xfail` works.
            call.excinfo = pytest.CallInfo.from_call(lambda: pytest.fail(failure, pytrace=False), "call").excinfo
        report = (yield).get_result()

        if self.simulation and CHECK in item.stash and call.when == "call":
            setattr(report, NOTES, [SIMULATED, *self.simulation.caveats])
            if report.failed and not failure and call.excinfo and not check.error:
                check.error = self.doubt_about(call.excinfo.value)
        if check.error:
            make_an_error(report, check.error, shows_the_traceback=call.when == "call")
            check.error = None

    def doubt_about(self, error: BaseException) -> str | None:
        """Why the test's own failure may be the simulation's."""
        assert self.simulation
        if lacking := self.simulation.lacking_in(error):
            return f"{NOT_CHECKED} {lacking}."
        is_an_oom = isinstance(error, sys.modules["torch"].OutOfMemoryError)
        return MADE_UP if self.simulation.has_made_up_values() and not is_an_oom else None


@guarded
def new_gauge(item: pytest.Item, patches: Patches) -> "Gauge":
    from .gauge import Gauge

    fixtures = dict(getattr(item, "funcargs", {}), self=getattr(item, "instance", None))
    return Gauge(attach(patches), patches, item.stash[CHECK].limits, fixtures)


def is_a_plain_test_case(item: pytest.Function) -> bool:
    return isinstance(item.instance, unittest.TestCase) and not inspect.iscoroutinefunction(item.obj)


def note_and_raise(check: Check, part: faults.Part, message: str, frames: str) -> NoReturn:
    """The test may catch the error, and go on to pass."""
    check.error = check.error or f"{NOT_CHECKED} the {part.lower()} failed, and not your code: {message}\n{frames}"
    faults.raise_error(part, message, frames)


def make_an_error(report: pytest.TestReport, text: str, shows_the_traceback: bool = False) -> None:
    """Not even `xfail` hides it."""
    traceback = report.longreprtext if report.failed and shows_the_traceback else ""
    report.outcome, report.longrepr = "failed", f"{text}\n\n{traceback}".strip()
    vars(report).pop("wasxfail", None)
    setattr(report, IS_AN_ERROR, True)
