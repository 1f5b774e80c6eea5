"""Instruments the user's own modules as they are imported, and acts once a library has been."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from .faults import guarded
from .instrument import HOOK, Hook
from .patches import Patches
from .places import is_own

Action = Callable[[ModuleType], None]


class OwnLoader(SourceFileLoader):
    hook: Hook

    def get_code(self, name: str) -> CodeType:
        return self.hook.compile(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, HOOK, self.hook)
        super().exec_module(module)


class LibraryLoader(SourceFileLoader):
    actions: list[Action]

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        # The module keeps its loader, and a reload must not act twice.
        while self.actions:
            guarded(self.actions.pop(0))(module)


class Finder:
    def __init__(self, hook: Hook) -> None:
        self.hook = hook
        self.actions: dict[str, list[Action]] = {}

    def install(self, patches: Patches) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)  # type: ignore[arg-type]
        patches.callback(self.uninstall)

    def uninstall(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]  # type: ignore[comparison-overlap]
        self.actions.clear()

    def after_import(self, name: str, action: Action) -> None:
        """Has `action` called with a module: now, if it has been imported, and otherwise as soon as it has."""
        if name in sys.modules:
            guarded(action)(sys.modules[name])
        else:
            self.actions.setdefault(name, []).append(action)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or type(spec.loader) is not SourceFileLoader:
            return spec
        if name in self.actions:
            spec.loader = LibraryLoader(name, spec.origin)
            spec.loader.actions = self.actions[name]
        elif is_own(spec.origin):
            spec.loader = OwnLoader(name, spec.origin)
            spec.loader.hook = self.hook
        return spec
