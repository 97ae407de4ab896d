"""The wheels that a minimal GPU machine lacks. `python -m gpu_check.bundle` downloads them.

This module imports only the standard library, as it runs before those packages can be imported.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / ".gpu-bundle"
PYTHON = "3.12"
MOST_BYTES = 50 * 10**6

# fedcore's other imports come with torch, torchvision, transformers, peft and typer.
_NEEDED = ("pydantic", "scipy")
_RENEWED = ("filelock",)  # torch brings it, but perhaps in a version without leases
_THEIR_DEPENDENCIES = ("annotated-types", "pydantic-core", "typing-extensions", "typing-inspection")
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64")


def download() -> None:
    """Replace the folder's content with the versions that the tests pass with."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    command = [
        *(sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"),
        *("--python-version", PYTHON, "--implementation", "cp"),
        *(f"--platform={name}" for name in _PLATFORMS),
        *("--constraint", str(ROOT / "envs/constraints.txt"), "--dest", str(FOLDER)),
    ]
    if subprocess.run([*command, *_NEEDED, *_RENEWED, *_THEIR_DEPENDENCIES]).returncode:
        sys.exit("error: pip could not download the wheels")
    size = sum(wheel.stat().st_size for wheel in FOLDER.glob("*.whl"))
    if size > MOST_BYTES:
        sys.exit(f"error: {FOLDER} holds {size / 1e6:.0f} MB, more than {MOST_BYTES / 1e6:.0f} MB")
    print(f"{FOLDER} holds {size / 1e6:.0f} MB; copy it to the GPU machine with the repository")


@contextmanager
def missing_packages_supplied() -> Iterator[None]:
    """If a needed package is missing, unpack the wheels into a temporary folder and use them."""
    missing = ", ".join(name for name in _NEEDED if not importlib.util.find_spec(name))
    if not missing:
        yield
        return
    wheels = sorted(FOLDER.glob("*.whl"))
    if not wheels:
        sys.exit(
            f"error: this Python lacks {missing}; run `make gpu-bundle` on a machine with a "
            f"network, and copy {FOLDER.name} here"
        )
    if f"{sys.version_info.major}.{sys.version_info.minor}" != PYTHON:
        sys.exit(f"error: this Python lacks {missing}, and the bundle is for Python {PYTHON}")
    with tempfile.TemporaryDirectory() as folder:
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(folder)
        sys.path.insert(0, folder)
        yield


if __name__ == "__main__":
    download()
