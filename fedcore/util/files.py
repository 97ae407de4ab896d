"""Reading the files that users name, and writing files so that a crash cannot damage them."""

import hashlib
import json
import os
import re
import unicodedata
import uuid
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, TypeVar

from fedcore.util.errors import UserError, located
from fedcore.util.limits import MOST_YAML_BYTES
from fedcore.util.yaml_parser import parse_yaml

T = TypeVar("T")

# The folder and the results of `remembered` for the innermost `reading_from`.
_READING: ContextVar[tuple[Path, dict[Any, Any]] | None] = ContextVar("reading", default=None)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML or JSON file, or raise a UserError that names the file."""
    with located(path):
        try:
            if path.stat().st_size > MOST_YAML_BYTES:
                raise UserError(
                    f"the file is over {MOST_YAML_BYTES >> 20} MB, too large for a spec or a "
                    "study; check the path"
                )
            content = parse_yaml(path.read_bytes())
        except OSError as error:
            raise UserError(f"{error.strerror}; check the path") from None
        if not isinstance(content, dict):
            raise UserError("expected `key: value` lines, such as `dataset: optdigits`")
    return content


def parse_yaml_value(text: str) -> Any:
    """Return the value that the text stands for in YAML, or the text itself if it is not YAML."""
    try:
        return parse_yaml(text.encode())
    except ValueError:
        return text


@contextmanager
def reading_from(folder: Path | None = None) -> Iterator[None]:
    """Within this block, `found` looks in `folder` first and `remembered` keeps its results."""
    outer_folder, known = _READING.get() or (Path(), {})
    token = _READING.set((folder or outer_folder, known))
    try:
        yield
    finally:
        _READING.reset(token)


def found(name: str) -> str:
    """Locate a path that a user wrote. It is returned relative to the working folder if inside."""
    folder, _ = _READING.get() or (Path(), {})
    path = Path(name).expanduser()
    if (folder / path).exists():
        path = folder / path
    path = Path(os.path.abspath(path))  # noqa: PTH100  (`resolve` would follow links)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def remembered(key: Hashable, read: Callable[[], T]) -> T:
    """Return `read()`, which is called only once for each key within a `reading_from` block."""
    _, known = _READING.get() or (Path(), {})
    if key not in known:
        known[key] = read()
    return known[key]


def slug(name: str) -> str:
    """Return the name in a form that is safe as a file name and as a command's argument."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_]+", "-", letters).strip("-")[:60] or "x"


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a new file, which replaces `path` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def to_json(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def digest(value: Any) -> str:
    """Return a hash of a JSON value, in ten hex digits. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def default_cache() -> Path:
    """Return the folder for downloads, prepared data and compiled code, when none is named."""
    if folder := os.environ.get("FEDCORE_CACHE"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fedcore"
