"""Compiles the operators on first use, so that installing needs no compiler."""

import ctypes
import functools
import os
import platform
import shlex
import subprocess
import tempfile
from pathlib import Path

from fedcore.files import default_cache, digest

_SOURCES = sorted(Path(__file__).parent.glob("*.[ch]"))
_FLAGS = ["-O3", "-ffp-contract=fast", "-shared", "-fPIC"]
_NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"


@functools.cache
def library() -> ctypes.CDLL | None:
    """The compiled operators; None without a working C compiler."""
    command = [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS, _NATIVE]
    # The code is built for this processor, and a cluster's nodes may share one cache.
    name = digest([command, _processor(), *(path.read_text() for path in _SOURCES)]) + ".so"
    try:
        return _built(command, default_cache() / "compiled" / name)
    except OSError:  # perhaps only a read-only home folder
        try:
            with tempfile.TemporaryDirectory() as folder:
                return _built(command, Path(folder) / name)
        except OSError:
            return None


def _built(command: list[str], path: Path) -> ctypes.CDLL | None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            fresh, units = Path(scratch) / path.name, (p for p in _SOURCES if p.suffix == ".c")
            if subprocess.run([*command, *units, "-o", fresh], capture_output=True).returncode:
                return None
            fresh.replace(path)
    return ctypes.CDLL(str(path))


def _processor() -> list[str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    abilities = {line for line in lines if line.startswith(("flags", "Features"))}
    return [platform.system(), platform.machine(), *sorted(abilities)]
