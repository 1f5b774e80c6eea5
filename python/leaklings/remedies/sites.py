"""Where a remedy's lines can go.

A site is a statement that was running when something happened, such as a model's first call. Lines go above the
outermost one that began after the model was made. The model is then whole, and the lines run once.
"""

import importlib
import itertools
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from .. import places
from ..edges import locals_of
from ..schema import Insertion
from . import source
from .names import reachable
from .source import Statement

# The user's lines on a stack.
Stack = tuple[places.Place, ...]


def current_stack() -> Stack:
    return places.origin_at(sys._getframe(1), "").places


@dataclass
class Scope:
    """What a frame could name. It keeps no object alive."""

    # By the survey's number for the object.
    paths: dict[int, str] = field(default_factory=dict)
    # The `id` of each variable's value, by its name.
    variables: dict[str, int] = field(default_factory=dict)
    # The globals that a function sees. It cannot assign to them.
    read_only: set[str] = field(default_factory=set)


@dataclass
class Site:
    statement: Statement
    scope: Scope

    def name_of(self, number: int) -> str | None:
        """`None` unless the object had that name before the statement began."""
        path = self.scope.paths.get(number)
        return None if path is None or self.statement.sets(variable_of(path)) else path

    def is_after(self, stacks: Iterable[Stack]) -> bool:
        """For things that had happened when the site was seen: whether none of them did so inside it."""
        return not any(self.statement.has(place) for stack in stacks for place in stack)


def variable_of(path: str) -> str:
    return re.split(r"[.\[]", path)[0]


def current_sites(number_of: Callable[[Any], int | None]) -> list[Site]:
    """Outermost first. `number_of` is `None` for an object whose name is not wanted."""
    sites = []
    for frame in reversed(places.stack(sys._getframe(1))):
        code = frame.f_code
        if not places.is_own(code.co_filename):
            continue
        own = dict(locals_of(frame))
        outer = {name: value for name, value in list(frame.f_globals.items()) if name not in own}
        variables = [*own.items(), *outer.items()]
        scope = Scope(
            {number: path for path, value in reachable(variables) if (number := number_of(value)) is not None},
            {name: id(value) for name, value in variables},
            set() if code.co_name == "<module>" else set(outer),
        )
        statements = source.running_at((code.co_filename, frame.f_lineno), code.co_name)
        sites += [Site(statement, scope) for statement in statements if statement.indent() is not None]
    return sites


class Lines:
    """The lines for one site. They take no name that the user's code has."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.taken = set(site.scope.variables) | source.variables_beside(site.statement)
        self.imports: list[str] = []
        self.body: list[str] = []

    def add(self, *lines: str) -> None:
        self.body += lines

    def fresh(self, name: str) -> str:
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        return next(candidate for candidate in candidates if candidate not in self.taken)

    def use(self, module: str, member: str | None = None) -> str:
        """The name of a module or of one of its members, which is imported unless the user has it."""
        name = member or module
        value = importlib.import_module(module)
        value = getattr(value, member) if member else value
        if self.site.scope.variables.get(name) == id(value) and not self.is_imported_inside(name):
            return name
        # In a function, an import would make the user's own variable of that name a local.
        is_global = self.site.statement.node in source.syntax_of(self.site.statement.file).body
        alias = name if member is None and is_global else self.fresh(name)
        line = f"from {module} import {member}" if member else f"import {module}"
        line += f" as {alias}" if alias != name else ""
        if line not in self.imports:
            self.imports.append(line)
        return alias

    def is_imported_inside(self, name: str) -> bool:
        return name in source.imported_in(self.site.statement.node)

    def insertion(self) -> Insertion:
        statement = self.site.statement
        decorators = getattr(statement.node, "decorator_list", [])
        line = min(node.lineno for node in [statement.node, *decorators])
        code = "\n".join(self.imports + self.body)
        return Insertion(places.shown(statement.file), line, statement.indent() or "", code)
