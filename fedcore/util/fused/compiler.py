"""Compiles the operators on first use, so that installing needs no compiler."""

import ctypes
import functools
import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

from fedcore.util.files import default_cache, digest
from fedcore.util.notes import note_once

_SOURCES = sorted(Path(__file__).parent.glob("*.[ch]"))
_FLAGS = ["-O3", "-ffp-contract=fast", "-shared", "-fPIC"]
_NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"


@functools.cache
def library() -> ctypes.CDLL | None:
    """Return the compiled operators. If they cannot be built, print why and return None."""
    command = [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS, _NATIVE]
    # The code is built for this processor, and a cluster's nodes may share one cache.
    name = digest([command, _processor(), *(path.read_text() for path in _SOURCES)]) + ".so"
    try:
        return _build_in_any_folder(command, name)
    except subprocess.CalledProcessError as error:
        lines = error.stderr.strip().splitlines() or [f"exit status {error.returncode}"]
        reason = next((line for line in lines if "error" in line), lines[0])
    except OSError as error:
        reason = str(error)
    note_once(
        f"The C operators could not be built with `{command[0]}` ({reason}), so small models "
        "train several times slower on the CPU. Install a C compiler, or name one in $CC."
    )
    return None


def _build_in_any_folder(command: list[str], name: str) -> ctypes.CDLL:
    try:
        return _build(command, default_cache() / "compiled" / name)
    except OSError:  # the cache may be read-only
        with tempfile.TemporaryDirectory() as folder:
            return _build(command, Path(folder) / name)


def _build(command: list[str], path: Path) -> ctypes.CDLL:
    """Load the library at `path`, after compiling it if it is not there yet."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        c_files = [str(source) for source in _SOURCES if source.suffix == ".c"]
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            output = Path(scratch) / path.name
            line = [*command, *c_files, "-o", str(output)]
            subprocess.run(line, capture_output=True, text=True, errors="replace", check=True)
            output.replace(path)
    return ctypes.CDLL(str(path))


def _processor() -> list[str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    abilities = {line for line in lines if line.startswith(("flags", "Features"))}
    return [platform.system(), platform.machine(), *sorted(abilities)]
