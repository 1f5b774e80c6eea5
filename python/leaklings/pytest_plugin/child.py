"""The plugin of the second pytest, which has a simulated GPU. It collects and runs what its parent asks for."""

import os
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import pytest

from ..live.watch import new_session
from ..patches import Patches
from . import MARKER
from .parent import Key, key_of, tear_down_all_but
from .stand_ins import Listing, listing_of

NO_SUCH_TEST = (
    "with a simulated GPU, its module has no test of this name. If its parameters depend on "
    "`torch.cuda.is_available()`, list them all, and use `skipif`."
)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--leaklings-connection", type=int)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    from .simulation import Simulation

    # It has no terminal.
    config.option.usepdb = config.option.trace = False
    # From here on, so that the tensors of modules and of fixtures have values too.
    patches = Patches()
    config.add_cleanup(patches.close)
    # The parent removes that folder, however this process ends.
    scratch = os.path.dirname(config.option.basetemp)
    config.option.leaklings_simulation = Simulation(patches.enter_context(new_session()), scratch)
    config.pluginmanager.register(Server(config))


class Server:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.connection = Connection(config.getoption("leaklings_connection"))
        # A process that a test starts would hide this one's death from the parent.
        os.set_inheritable(self.connection.fileno(), False)
        self.items: dict[Key, pytest.Item] = {}
        # By each file that has been collected: why that has failed, if it has.
        self.problems: dict[str, str] = {}
        self.reports: list[Any] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Before `-k` and the like, which are the parent's business."""
        self.items[key_of(item)] = item

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.reports.append(report.longreprtext)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(self.config.hook.pytest_report_to_serializable(config=self.config, report=report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        while True:
            try:
                name, *arguments = self.connection.recv()
            except EOFError:
                return True
            reply = self.collect(session, *arguments) if name == "collect" else self.run(session, *arguments)
            self.connection.send(reply)

    def collect(self, session: pytest.Session, file: str) -> list[Listing]:
        """Nothing unless the file has a marked test."""
        if file not in self.problems:
            self.reports = []
            # What has gone wrong is in the reports too.
            with suppress(pytest.UsageError):
                session.perform_collect([file])
            self.problems[file] = "\n".join(self.reports)
        items = {names: item for (own, names), item in self.items.items() if own == file}
        if not any(item.get_closest_marker(MARKER) for item in items.values()):
            return []
        return [listing_of(item, names) for names, item in items.items()]

    def run(self, session: pytest.Session, key: Key, following: Key | None) -> list[Any] | str:
        """The test's reports, or why it cannot be run."""
        for file, _ in filter(None, [key, following]):
            self.collect(session, file)
        if key not in self.items:
            problem = self.problems[key[0]]
            return f"with a simulated GPU, its module cannot be collected.\n{problem}" if problem else NO_SUCH_TEST
        item, self.reports = self.items[key], []
        # Under xdist, the parent could only guess which test would come next.
        tear_down_all_but(item, session)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=self.items.get(following) if following else None)
        return self.reports
