"""Reading what users write, and writing so that a crash leaves the old file or the new one."""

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

import yaml

from fedcore.util.errors import UserError
from fedcore.util.limits import MOST_YAML_BYTES, MOST_YAML_VALUES

T = TypeVar("T")

_UNSEEN = {"\t": "use spaces, not tabs", "\u00a0": "a space here is a no-break one; type it anew"}
_READING: ContextVar[tuple[Path, dict[Any, Any]] | None] = ContextVar("reading", default=None)


class _Loader(yaml.SafeLoader):
    """YAML that reads `1e-3` as a number and refuses a repeated key."""

    def construct_document(self, node: yaml.Node) -> Any:
        if _values_under(node, {}) > MOST_YAML_VALUES:
            problem = f"its aliases expand to over {MOST_YAML_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key '{key.value}' is repeated"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _values_under(node: yaml.Node, known: dict[int, int]) -> int:
    if id(node) not in known:
        pairs = isinstance(node, yaml.MappingNode)
        children = [n for pair in node.value for n in pair] if pairs else node.value
        scalar = isinstance(node, yaml.ScalarNode)
        known[id(node)] = 1 if scalar else 1 + sum(_values_under(n, known) for n in children)
    return known[id(node)]


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file, in UTF-8 or UTF-16."""
    try:
        if path.stat().st_size > MOST_YAML_BYTES:
            raise UserError(f"{path}: is over {MOST_YAML_BYTES >> 20} MB; name a spec or a study")
        content = yaml.load(path.read_bytes(), _Loader)
    except UserError:
        raise
    except RecursionError:
        raise UserError(f"{path}: is nested too deeply, or holds itself; flatten it") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; check the path") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        opened = error.context_mark.line + 1 if error.context_mark else line
        context = f" ({error.context} from line {opened})" if opened != line else ""
        above = b"\n".join(path.read_bytes().splitlines()[max(0, line - 2) : line])
        mend = next(
            (mend for odd, mend in _UNSEEN.items() if odd.encode() in above), "mend the YAML"
        )
        raise UserError(f"{path}: line {line}: {error.problem}{context}; {mend}") from None
    except yaml.YAMLError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:  # YAML took a value for a date or a number that it is not
        raise UserError(f"{path}: {error}; put the value in quotes") from None
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected `key: value` lines, such as `dataset: optdigits`")
    return content


def parse_yaml_value(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError):
        return text


@contextmanager
def reading_from(folder: Path | None = None) -> Iterator[None]:
    """Inside, paths are looked for in this folder first, and a user's file is read only once."""
    outer = _READING.get() or (Path(), {})
    token = _READING.set((folder or outer[0], outer[1]))
    try:
        yield
    finally:
        _READING.reset(token)


def found(name: str) -> str:
    """A path that a user wrote, as seen from the working folder."""
    path, (home, _) = Path(name).expanduser(), _READING.get() or (Path(), {})
    path = Path(os.path.abspath(home / path if (home / path).exists() else path))  # noqa: PTH100
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def remembered(key: Hashable, read: Callable[[], T]) -> T:
    _, known = _READING.get() or (Path(), {})
    if key not in known:
        known[key] = read()
    return known[key]


def slug(name: str) -> str:
    """For a file's name and a command's argument."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_]+", "-", letters).strip("-")[:60] or "x"


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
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
    """Ten hex digits that name a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def default_cache() -> Path:
    """Where downloads, prepared data and compiled code go when no folder is named."""
    if folder := os.environ.get("FEDCORE_CACHE"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fedcore"
