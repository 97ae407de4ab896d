"""What nvidia-smi reports about a GPU, and which build of torch fits that GPU and its driver."""

import os
import subprocess
from typing import NamedTuple

# The oldest Linux driver for each major version of CUDA.
_OLDEST_DRIVER = {12: 525, 13: 580}


class Gpu(NamedTuple):
    name: str
    driver: str
    capability: float | None  # an old nvidia-smi does not report it

    @property
    def driver_series(self) -> int:
        return int(self.driver.split(".")[0])


class _Build(NamedTuple):
    """A published build of torch."""

    backend: str
    requirement: str
    oldest_driver: int
    oldest_capability: float
    newest_capability: float


# Newest first. The builds for CUDA 12.6 end with torch 2.14, and those for 12.8 with 2.11.
_BUILDS = (
    _Build("cu130", "torch", 580, 7.5, float("inf")),
    _Build("cu126", "'torch<2.15'", 525, 5.0, 9.0),
    _Build("cu128", "'torch<2.12'", 570, 7.5, 12.1),
)


def find_gpu(index: int = 0) -> Gpu | None:
    """Return the GPU that this process calls `cuda:index`, or None if nvidia-smi lists none."""
    rows = _query("index,uuid,name,driver_version,compute_cap")
    rows = rows or [[*row, ""] for row in _query("index,uuid,name,driver_version")]
    if not rows:
        return None
    # nvidia-smi ignores CUDA_VISIBLE_DEVICES, which holds either numbers or UUIDs.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    wanted = visible[index] if index < len(visible) and visible[index] else str(index)
    _, _, name, driver, capability = next((row for row in rows if wanted in row[:2]), rows[0])
    return Gpu(name, driver, float(capability) if capability[:1].isdigit() else None)


def mismatch(gpu: Gpu, cuda: str | None, oldest_capability: float) -> str | None:
    """Return why a torch for this CUDA version cannot use the GPU, and what to install."""
    if cuda is None:
        cause = f"this torch was built without CUDA, so it cannot use the {gpu.name}"
    elif gpu.capability and gpu.capability < oldest_capability:
        cause = (
            f"this torch has no kernels for the {gpu.name}, whose compute capability is "
            f"{gpu.capability} (it needs {oldest_capability})"
        )
    elif gpu.driver_series < (needed := _OLDEST_DRIVER.get(int(cuda.split(".")[0]), 0)):
        cause = (
            f"this torch is built for CUDA {cuda}, which needs NVIDIA driver {needed} or newer, "
            f"but the {gpu.name} has driver {gpu.driver}"
        )
    elif gpu.capability and gpu.capability >= 10 and cuda == "12.6":
        cause = f"this torch is built for CUDA {cuda}, which has no kernels for the {gpu.name}"
    else:
        return None
    return f"{cause}; {_remedy(gpu)}"


def _remedy(gpu: Gpu) -> str:
    builds = [
        build
        for build in _BUILDS
        if gpu.capability is None
        or build.oldest_capability <= gpu.capability <= build.newest_capability
    ]
    if not builds:
        return "no torch that fedcore supports runs on this GPU, so use another GPU or the CPU"
    for build in builds:
        if gpu.driver_series >= build.oldest_driver:
            return (
                f"run `pip install uv && uv pip install --torch-backend={build.backend} "
                "--reinstall-package torch --reinstall-package torchvision "
                f"{build.requirement} torchvision` in fedcore's environment"
            )
    oldest = min(build.oldest_driver for build in builds)
    return f"have the driver updated to {oldest} or newer"


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    rows = [line.split(", ") for line in done.stdout.splitlines()]
    return [row for row in rows if len(row) == len(fields.split(","))]
