"""Runs a plugin from the bytes that were hashed for its runs' names.

Python's own import could run other code: a module that it imported earlier, a file that was edited
since it was hashed, or a cached `.pyc`, which misses an edit of equal size within one second.
"""

from __future__ import annotations

import builtins
import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_HASHED: set[Path] = set()  # the files of every snapshot
_OWNERS: dict[str, Snapshot] = {}  # whose modules `sys.modules` now holds under a top-level name


class Snapshot:
    """One version of a plugin's files, and the modules that were made from them.

    `names` are the top-level modules and packages that the files make up. `folder` is where they
    lie, if Python would not look there by itself.
    """

    def __init__(self, files: Mapping[Path, bytes], names: set[str], folder: Path | None) -> None:
        self.files = {path.resolve(): content for path, content in files.items()}
        self._names, self._folder = names - {"fedcore"}, folder
        self._set_aside: dict[str, dict[str, ModuleType]] = {}
        _HASHED.update(self.files)

    def execute(self, module: ModuleType) -> None:
        """Run the module's file. Its import statements, now and later, go through this snapshot."""
        file = str(module.__file__)
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        exec(
            compile(self.files[Path(file).resolve()], file, "exec", dont_inherit=True), vars(module)
        )

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Inside, importing one of the plugin's modules gives this version of it."""
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        for name in self._names:
            if _OWNERS.get(name) is not self:
                self._take_over(name)
        if self._folder:
            sys.path.insert(0, str(self._folder))
        try:
            yield
        finally:
            if self._folder:
                sys.path.remove(str(self._folder))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level == 0 and top_level(name) not in self._names:
            return builtins.__import__(name, globals, locals, fromlist, level)
        with self.importing():
            return builtins.__import__(name, globals, locals, fromlist, level)

    def _take_over(self, name: str) -> None:
        """Replace the modules of an earlier version, or of another plugin with the same name."""
        loaded = {key: each for key, each in sys.modules.copy().items() if top_level(key) == name}
        # A library that merely shares its name with a file beside the plugin stays loaded.
        if any(file_of(module) in _HASHED for module in loaded.values()):
            for key in loaded:
                del sys.modules[key]
            if name in _OWNERS:
                _OWNERS[name]._set_aside[name] = loaded
        sys.modules.update(self._set_aside.pop(name, {}))
        _OWNERS[name] = self
        importlib.invalidate_caches()


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, snapshot: Snapshot) -> None:
        super().__init__(name, path)
        self._snapshot = snapshot

    def exec_module(self, module: ModuleType) -> None:
        self._snapshot.execute(module)


class _Finder(MetaPathFinder):
    """Finds a module as Python would, but has it read from its snapshot instead of from disk."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        snapshot = _OWNERS.get(top_level(name))
        if snapshot is None or target is not None:  # `importlib.reload` asks for what is on disk
            return None
        answers = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, answers), None)
        file = spec.origin if spec else None
        if spec and file and file.endswith(".py") and Path(file).resolve() in snapshot.files:
            spec.loader = _Loader(name, file, snapshot)
        return spec


_FINDER = _Finder()


def top_level(module_name: str) -> str:
    return module_name.partition(".")[0]


def file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if file else None
