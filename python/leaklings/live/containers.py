"""The line that adds to a list or a dictionary.

Under `leaklings why`, the user's code counts its own stores. Here it is not instrumented, so its source must tell.
"""

import ast
import linecache

from ..instrument import Hook
from ..places import Place
from ..syntax import ADDS_TO_A_CONTAINER, last_name


class SourceHook(Hook):
    def __init__(self) -> None:
        super().__init__()
        # By file, and then by the container's name.
        self.additions: dict[str, dict[str | None, set[Place]]] = {}

    def where_set(self, name: str, scope: str | None, stack: tuple[Place, ...]) -> list[Place]:
        """It looks in the files of the stack. Of several such lines, it cannot tell which has run."""
        found: set[Place] = set()
        for file, _ in stack:
            if file not in self.additions:
                self.additions[file] = additions_in(file)
            found |= self.additions[file].get(name, set())
        return list(found) if len(found) == 1 else []


def additions_in(file: str) -> dict[str | None, set[Place]]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return {}
    found: dict[str | None, set[Place]] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(value=container, attr=method)) if method in ADDS_TO_A_CONTAINER:
                found.setdefault(last_name(container), set()).add((file, node.lineno))
            case ast.Subscript(value=container, ctx=ast.Store()):
                found.setdefault(last_name(container), set()).add((file, node.lineno))
    return found
