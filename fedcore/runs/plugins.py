"""Imports users' components, and marks each with the content that it came from."""

import ast
import dataclasses
import functools
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from fedcore.core.component import DEFINED, PLUGIN_LOADERS, Component, Origin
from fedcore.runs.plugin_snapshot import Snapshot, file_of, top_level
from fedcore.util.errors import UserError
from fedcore.util.files import found, remembered

ENTRY_POINTS = "fedcore.plugins"

_LOADED: dict[Origin, list[type[Component]]] = {}
# For each version of a package, which several entries may name: its code, and the classes so far.
_PACKAGES: dict[tuple[Path, str], tuple[Snapshot, list[type[Component]]]] = {}


def load(given: Any) -> list[type[Component]]:
    """Import a spec's `plugins`, which are files or modules, and return their components."""
    entries = [given] if isinstance(given, str | Path) else given or []
    if not (isinstance(entries, list | tuple) and all(isinstance(e, str | Path) for e in entries)):
        raise UserError(f"plugins: expected a list such as [my_rule.py], got {given!r}")
    classes = [each for entry in entries for each in _components(str(entry))]
    homes: dict[tuple[str, str], str | None] = {}
    for each in classes:
        home = getattr(sys.modules.get(each.__module__), "__file__", None)
        if homes.setdefault((each.kind, each.name), home) != home:
            other = homes[each.kind, each.name]
            raise UserError(f"plugins: {other} and {home} both define '{each.name}'; rename one")
        each.register()
    return classes


@functools.cache
def load_installed() -> None:
    load([point.module for point in metadata.entry_points(group=ENTRY_POINTS)])


PLUGIN_LOADERS.append(load_installed)


def _components(entry: str) -> list[type[Component]]:
    is_file = entry.endswith(".py") or "/" in entry
    entry = found(entry) if is_file else entry
    with _reporting(entry):
        files = remembered(
            entry, lambda: _with_imports(Path(entry)) if is_file else _package(entry)
        )
        content = hashlib.sha256(b"\0".join(files.values())).hexdigest()[:10]
        origin = Origin(entry, content, str(next(iter(files))))
        if origin not in _LOADED:
            new = _run_file(files, content) if is_file else _run_module(entry, files, content)
            _LOADED[origin] = [_completed(c, origin) for c in new if not c.is_built_in()]
    if not _LOADED[origin]:
        raise UserError(f"plugins: {entry} defines no component; give its class a `name`")
    return _LOADED[origin]


def _completed(cls: type[Component], origin: Origin) -> type[Component]:
    for each in reversed(cls.__mro__):  # or else its options would be mere attributes
        if issubclass(each, Component) and "__dataclass_fields__" not in vars(each):
            dataclasses.dataclass(frozen=True)(each)
    cls.origin = origin
    return cls


def _run_file(files: dict[Path, bytes], content: str) -> list[type[Component]]:
    """Run the first file, whose neighbours are the others, and return the classes they define."""
    path, *neighbours = files
    names = {file.relative_to(path.parent).parts[0].removesuffix(".py") for file in neighbours}
    snapshot, known = Snapshot(files, names, path.parent), len(DEFINED)
    module = ModuleType(f"fedcore_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}_{content}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with snapshot.importing():
        snapshot.execute(module)
    if str(path.parent) not in sys.path:  # for its calls of `importlib.import_module`
        sys.path.append(str(path.parent))
    return DEFINED[known:]


def _run_module(name: str, files: dict[Path, bytes], content: str) -> list[type[Component]]:
    """Import a module by name, and return the classes that its package has defined."""
    version = next(iter(files)), content
    if version not in _PACKAGES:
        _PACKAGES[version] = Snapshot(files, {top_level(name)}, None), []
    snapshot, classes = _PACKAGES[version]
    # Components that the caller has already imported from the package count too.
    homes = (each.__module__ for each in DEFINED if top_level(each.__module__) == top_level(name))
    earlier = [home for home in homes if file_of(sys.modules.get(home)) in snapshot.files]
    known = len(DEFINED)
    with snapshot.importing():
        for module_name in (*earlier, name):
            importlib.import_module(module_name)
    classes.extend(DEFINED[known:])
    return classes


def _with_imports(path: Path) -> dict[Path, bytes]:
    """Return the bytes of the file and of those beside it that it imports, even indirectly."""
    path = path.resolve()
    files, waiting = {}, [path]
    while waiting:
        if (file := waiting.pop()) in files:
            continue
        files[file] = file.read_bytes().replace(b"\r\n", b"\n")
        for node in ast.walk(ast.parse(files[file], file)):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            for top in (path.parent / top_level(name) for name in names):
                if top.name != "fedcore":
                    waiting += [*path.parent.glob(f"{top.name}.py"), *sorted(top.glob("**/*.py"))]
    return files


def _package(name: str) -> dict[Path, bytes]:
    place = importlib.util.find_spec(top_level(name))
    if not (place and place.origin):
        raise UserError("no such module; install it, or name a file that ends in .py")
    first = Path(place.origin)
    files = sorted(first.parent.rglob("*.py")) if place.submodule_search_locations else [first]
    return {file: file.read_bytes() for file in files}


@contextmanager
def _reporting(entry: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"plugins: {entry}: {error}") from None
    except Exception as error:
        if isinstance(error, OSError) and not Path(entry).is_file() and entry.endswith(".py"):
            raise UserError(f"plugins: {entry}: {error.strerror}; check the path") from None
        raise UserError(f"plugins: {described(error, Path(entry))}; fix the plugin") from None


def described(error: Exception, file: Path) -> str:
    """Describe an exception in one line, which names the last line of this file that led to it."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}: line {error.lineno}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename) == file.resolve()]
    place = f"{file}: line {lines[-1]}" if lines else str(file)
    if isinstance(error, dataclasses.FrozenInstanceError):
        return f"{place}: {error}, as a component never changes; keep state in a `memory`"
    return f"{place}: {type(error).__name__}: {str(error).partition(chr(10))[0]}"
