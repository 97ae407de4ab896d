"""Chooses the device for a run, and explains why a GPU cannot be used."""

import os
import warnings

import torch

from fedcore.training import nvidia
from fedcore.util.errors import UserError
from fedcore.util.notes import note_once

# In a job or a step that holds GPUs, Slurm lists their numbers here.
_SLURM_GPU_VARIABLES = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")


def choose_device(name: str | None) -> torch.device:
    """Return the device for `auto`, `cpu`, `cuda` or `cuda:N`. A GPU is tried first."""
    if name in (None, "auto"):
        return _best_device()
    try:
        device = torch.device(str(name))
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise UserError(
            f"device: '{name}' is not available here; choose from auto, cpu, cuda, cuda:N"
        )
    if device.type == "cuda" and (cause := why_no_cuda(device.index or 0)):
        raise UserError(f"device: '{name}' is not available here: {cause}")
    return device


def why_no_cuda(index: int = 0) -> str | None:
    """Return why this GPU cannot run a kernel, with any remedy, or None if it can."""
    # torch reports an old driver as a warning, which would come on top of our own message.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if index >= count > 0:
            return f"this process sees {count} GPU(s); choose from " + ", ".join(
                f"cuda:{each}" for each in range(count)
            )
        failure = _try_a_kernel(index) if count else "it finds no GPU"
    if failure is None:
        return None
    if not count and caught:
        failure = str(caught[0].message)
    return _diagnose(index, failure.strip().splitlines()[0])


def has_bfloat16(device: torch.device) -> bool:
    """Return whether this is a GPU that computes in bfloat16. Older ones only emulate it."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def _best_device() -> torch.device:
    cause = why_no_cuda()
    if cause is None:
        return torch.device("cuda")
    if _slurm_gave_a_gpu():
        raise UserError(f"device: Slurm gave this job a GPU, but it cannot be used: {cause}")
    if not _gpus_are_hidden() and (torch.cuda.device_count() or nvidia.find_gpu()):
        note_once(f"Training on the CPU, because the GPU cannot be used: {cause}")
    return torch.device("cpu")


def _try_a_kernel(index: int) -> str | None:
    """torch calls a GPU available even if it has no kernels for it, so one is run to be sure."""
    try:
        (torch.ones(2, device=f"cuda:{index}") + 1).sum().item()
    except RuntimeError as error:
        return str(error)
    return None


def _diagnose(index: int, failure: str) -> str:
    if _gpus_are_hidden():
        return "CUDA_VISIBLE_DEVICES hides every GPU; unset it, or use the CPU"
    gpu = nvidia.find_gpu(index)
    if gpu is None and not torch.cuda.device_count():
        return "nvidia-smi finds no NVIDIA GPU with a working driver; use the CPU"
    mismatch = gpu and nvidia.mismatch(gpu, torch.version.cuda, _oldest_architecture())
    return mismatch or f"torch could not start CUDA ({failure})"


def _oldest_architecture() -> float:
    """Return the lowest compute capability that torch has kernels for, such as 7.5."""
    numbers = [int(name.split("_")[1].rstrip("af")) for name in torch.cuda.get_arch_list()]
    return min(numbers, default=0) / 10


def _gpus_are_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def _slurm_gave_a_gpu() -> bool:
    if os.environ.get("SLURM_GPUS_ON_NODE", "0") not in ("", "0"):
        return True
    return any(os.environ.get(name) for name in _SLURM_GPU_VARIABLES)
