"""The state of the pretend GPUs: which tensors each holds, its memory and its random numbers."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

TOTAL_BYTES = 16 * 2**30


class DeviceMistakeError(Exception):
    """A real GPU would refuse this. It is no RuntimeError, so that no handler can hide it."""


@dataclass(eq=False)
class Gpu:
    index: int  # as this process counts it
    number: int  # as the machine counts it, before CUDA_VISIBLE_DEVICES
    limit: int = TOTAL_BYTES
    allocated: int = 0
    peak: int = 0
    generator: torch.Generator = field(default_factory=torch.Generator)

    def hold(self, tensor: Tensor) -> None:
        """Tag the tensor's storage as this GPU's, and count its bytes until it is freed."""
        for storage in _storages_of(tensor):
            if not hasattr(storage, "pretend_gpu"):
                self._allocate(storage)

    def _allocate(self, storage: torch.UntypedStorage) -> None:
        size = storage.nbytes()
        if self.allocated + size > self.limit:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        storage.pretend_gpu = self
        self.allocated += size
        self.peak = max(self.peak, self.allocated)
        weakref.finalize(storage, self._free, size).atexit = False

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Draw from this GPU's generator, which like a real one differs from the CPU's."""
        cpu_state = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(cpu_state)

    def _free(self, size: int) -> None:
        self.allocated -= size


class Machine:
    def __init__(self, numbers: list[int], capability: tuple[int, int]) -> None:
        self.gpus = [Gpu(index, number) for index, number in enumerate(numbers)]
        self.capability = capability
        self.current = 0
        # Where the torch function that is running puts the tensors it makes; None is the CPU.
        self.destination: Gpu | None = None
        self.moving = False  # whether that function copies a tensor to another device

    def gpu(self, device: torch.device | str | int | None = None) -> Gpu:
        """The GPU that an argument of `torch.cuda` names."""
        index = device if device is None or isinstance(device, int) else torch.device(device).index
        index = self.current if index is None else index
        if index >= len(self.gpus):
            raise RuntimeError("CUDA error: invalid device ordinal")
        return self.gpus[index]

    def place(self, device: torch.device | str | int) -> Gpu | None:
        """The GPU that a `device` argument names, or None for another kind of device."""
        if isinstance(device, int) or torch.device(device).type == "cuda":
            return self.gpu(device)
        return None


def gpu_of(tensor: Tensor) -> Gpu | None:
    return getattr(_storages_of(tensor)[0], "pretend_gpu", None)


def _storages_of(tensor: Tensor) -> list[torch.UntypedStorage]:
    """A sparse tensor has no storage of its own, but its values and its indices do."""
    if tensor.layout is torch.strided:
        return [tensor.untyped_storage()]
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        if tensor.is_sparse:
            parts = [tensor._values(), tensor._indices()]
        else:
            parts = [tensor.detach().values(), tensor.crow_indices(), tensor.col_indices()]
        return [part.untyped_storage() for part in parts]
