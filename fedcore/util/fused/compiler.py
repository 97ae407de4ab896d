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
    """The compiled operators; None, after a note that says why, if they cannot be built."""
    command = [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS, _NATIVE]
    # The code is built for this processor, and a cluster's nodes may share one cache.
    name = digest([command, _processor(), *(path.read_text() for path in _SOURCES)]) + ".so"
    try:
        return _built_anywhere(command, name)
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


def _built_anywhere(command: list[str], name: str) -> ctypes.CDLL:
    try:
        return _built(command, default_cache() / "compiled" / name)
    except OSError:  # perhaps only a read-only home folder
        with tempfile.TemporaryDirectory() as folder:
            return _built(command, Path(folder) / name)


def _built(command: list[str], path: Path) -> ctypes.CDLL:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            fresh, units = Path(scratch) / path.name, (p for p in _SOURCES if p.suffix == ".c")
            line = [*command, *map(str, units), "-o", str(fresh)]
            subprocess.run(line, capture_output=True, text=True, errors="replace", check=True)
            fresh.replace(path)
    return ctypes.CDLL(str(path))


def _processor() -> list[str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    abilities = {line for line in lines if line.startswith(("flags", "Features"))}
    return [platform.system(), platform.machine(), *sorted(abilities)]
