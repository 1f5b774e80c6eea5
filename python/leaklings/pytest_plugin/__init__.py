"""`@pytest.mark.gpu_memory(peak="2GiB", leak="0B")`.

pytest loads this module for every project, so its hooks import the others only once they meet the marker.

| module | job |
|---|---|
| `limits` | reads the marker |
| `checking`, `gauge` | measure a marked test in the process that runs it, and put the verdict in its report |
| `parent`, `child` | with no GPU, run the marked tests in a second pytest, on a simulated one |
| `stand_ins` | list the tests of a module that only that second pytest can import |
| `simulation` | gives the simulated GPU's small tensors their values |

It has no assertion for pytest to rewrite: PYTEST_DONT_REWRITE
"""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .parent import Parent

MARKER = "gpu_memory"
# The attributes that a test's report gains. They go with it from process to process.
IS_AN_ERROR = "gpu_memory_is_an_error"
NOTES = "gpu_memory_notes"
PARENT = "leaklings-parent"
MOST_TESTS_NAMED = 2


def pytest_addoption(parser: "pytest.Parser") -> None:
    parser.getgroup("leaklings").addoption(
        "--simulate-gpu", metavar="NAME", help="run `gpu_memory` tests on this simulated card, such as t4 or h100"
    )


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line(
        "markers",
        f'{MARKER}(peak="2GiB", leak="0B"): fail if the test takes more GPU memory than that, or leaves more behind',
    )


def parent_of(config: "pytest.Config") -> "Parent":
    """It is made when the first marker is met."""
    from .checking import Checking
    from .parent import Parent

    if not config.pluginmanager.has_plugin(PARENT):
        config.pluginmanager.register(Parent(config), PARENT)
        config.pluginmanager.register(Checking(config))
    parent: Any = config.pluginmanager.get_plugin(PARENT)
    return parent


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: "pytest.Item", nextitem: "pytest.Item | None") -> bool | None:
    if not item.get_closest_marker(MARKER) or not parent_of(item.config).needs_a_child():
        return None
    parent_of(item.config).run(item, nextitem)
    return True


def pytest_runtest_call(item: "pytest.Item") -> None:
    if item.get_closest_marker(MARKER):
        from .checking import CHECK

        if CHECK not in item.stash:
            pytest.fail(f"A fixture has added `{MARKER}` too late for it to be checked. Put it on the test.", False)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: "pytest.Collector") -> Generator[None, Any, None]:
    """A module may fail to be imported here, or skip itself, only for want of a GPU."""
    report = (yield).get_result()
    if report.passed or not isinstance(collector, pytest.Module) or MARKER.encode() not in collector.path.read_bytes():
        return
    parent = parent_of(collector.config)
    if parent.needs_a_child() and (stand_ins := parent.collect(collector)):
        report.outcome, report.longrepr, report.result = "passed", None, stand_ins


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: Any) -> tuple[str, str, str] | None:
    """A test that could not be checked is no failure of the user's."""
    return ("error", "E", "ERROR") if getattr(report, IS_AN_ERROR, False) else None


def pytest_terminal_summary(terminalreporter: Any) -> None:
    tests: dict[str, list[str]] = {}
    for report in (report for reports in terminalreporter.stats.values() for report in reports):
        for note in getattr(report, NOTES, []):
            tests.setdefault(note, []).append(report.nodeid)
    if tests:
        terminalreporter.section(MARKER)
    for note, names in tests.items():
        which = ", ".join(names) if len(names) <= MOST_TESTS_NAMED else f"{len(names)} tests"
        terminalreporter.line(f"{which}: {note}")
