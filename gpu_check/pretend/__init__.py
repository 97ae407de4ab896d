"""Pretend GPUs, which find device mistakes on a machine that has no GPU.

A tensor on a pretend GPU is a CPU tensor whose storage carries a tag. It reports `cuda:N` as its
device, and torch refuses to mix it with other devices' tensors, as it would on a real GPU.
Importing this module does not import torch.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpu_check.pretend.machine import Machine

COUNT_VARIABLE = "PRETEND_GPUS"
SITE_FOLDER = Path(__file__).parent / "site"


@contextmanager
def pretend_gpus(count: int = 1, capability: tuple[int, int] = (8, 0)) -> Iterator["Machine"]:
    """Give the calling thread this many GPUs, less those that CUDA_VISIBLE_DEVICES hides."""
    from gpu_check.pretend.cuda_api import answering_for
    from gpu_check.pretend.machine import Machine
    from gpu_check.pretend.modes import DeviceRequests, DeviceRules

    machine = Machine(_visible(count), capability)
    with answering_for(machine), DeviceRequests(machine), DeviceRules(machine):
        yield machine


def subprocess_environment(count: int) -> dict[str, str]:
    """The variables that give every Python subprocess this many pretend GPUs."""
    paths = [str(SITE_FOLDER), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths)), COUNT_VARIABLE: str(count)}


def _visible(count: int) -> list[int]:
    """Like CUDA, this stops at the first entry that names no GPU."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return list(range(count))
    numbers = []
    for entry in listed.split(","):
        if not entry.strip().isdigit() or int(entry) >= count:
            break
        numbers.append(int(entry))
    return numbers
