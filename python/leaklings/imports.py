"""Instruments the user's own modules as they are imported, and acts once a library has been."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from .faults import guarded
from .instrument import HOOK, Hook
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
    action: Action

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        guarded(self.action)(module)


class Finder:
    """The script imports PyTorch by itself, so that what it first puts in `os.environ` counts."""

    def __init__(self, hook: Hook, after_import: dict[str, Action]) -> None:
        self.hook = hook
        self.after_import = after_import

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)  # type: ignore[arg-type]
        # A `sitecustomize` may have been quicker.
        for name in self.after_import.keys() & sys.modules.keys():
            self.after_import[name](sys.modules[name])

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or spec.origin is None or type(spec.loader) is not SourceFileLoader:
            return spec
        if name in self.after_import:
            spec.loader = LibraryLoader(name, spec.origin)
            spec.loader.action = self.after_import[name]
        elif is_own(spec.origin):
            spec.loader = OwnLoader(name, spec.origin)
            spec.loader.hook = self.hook
        return spec
