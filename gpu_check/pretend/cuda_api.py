"""Makes the functions of `torch.cuda` answer for the pretend GPUs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from gpu_check.pretend.graphs import Graph, Stream
from gpu_check.pretend.machine import TOTAL_BYTES, Machine


class _Cuda:
    """Each public method replaces the function of the same name in `torch.cuda`."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def is_available(self) -> bool:
        return bool(self._machine.gpus)

    def device_count(self) -> int:
        return len(self._machine.gpus)

    def current_device(self) -> int:
        return self._machine.current

    def set_device(self, device: Any) -> None:
        self._machine.current = self._machine.gpu(device).index

    @contextmanager
    def device(self, device: Any) -> Iterator[None]:
        before = self._machine.current
        self.set_device(device)
        try:
            yield
        finally:
            self._machine.current = before

    def get_device_name(self, device: Any = None) -> str:
        return f"Pretend GPU {self._machine.gpu(device).number}"

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return self._machine.capability

    def get_device_properties(self, device: Any = None) -> SimpleNamespace:
        major, minor = self._machine.capability
        name = self.get_device_name(device)
        return SimpleNamespace(name=name, major=major, minor=minor, total_memory=TOTAL_BYTES)

    def is_bf16_supported(self, including_emulation: bool = True) -> bool:
        return including_emulation or self._machine.capability >= (8, 0)

    def is_current_stream_capturing(self) -> bool:
        return False

    def current_stream(self) -> Stream:
        return Stream()

    def stream(self, stream: Stream) -> AbstractContextManager[None]:
        return nullcontext()

    def get_sync_debug_mode(self) -> int:
        return 0

    def set_sync_debug_mode(self, mode: int | str) -> None:
        """A pretend graph always refuses to read from the GPU."""

    def synchronize(self, device: Any = None) -> None:
        """Pretend GPUs compute at once, so there is nothing to wait for."""

    def empty_cache(self) -> None:
        """Pretend GPUs keep no cache."""

    def memory_allocated(self, device: Any = None) -> int:
        return self._machine.gpu(device).allocated

    def max_memory_allocated(self, device: Any = None) -> int:
        return self._machine.gpu(device).peak

    memory_reserved = memory_allocated
    max_memory_reserved = max_memory_allocated

    def reset_peak_memory_stats(self, device: Any = None) -> None:
        gpu = self._machine.gpu(device)
        gpu.peak = gpu.allocated

    def mem_get_info(self, device: Any = None) -> tuple[int, int]:
        return TOTAL_BYTES - self.memory_allocated(device), TOTAL_BYTES

    def set_per_process_memory_fraction(self, fraction: float, device: Any = None) -> None:
        self._machine.gpu(device).limit = int(fraction * TOTAL_BYTES)

    def manual_seed(self, seed: int) -> None:
        # Another seed than the CPU's, as a real GPU draws other numbers from the same seed.
        self._machine.gpu().generator.manual_seed(seed ^ 1)

    def manual_seed_all(self, seed: int) -> None:
        for gpu in self._machine.gpus:
            gpu.generator.manual_seed(seed ^ 1)

    def get_rng_state(self, device: Any = None) -> Tensor:
        return self._machine.gpu(device).generator.get_state()

    def set_rng_state(self, state: Tensor, device: Any = None) -> None:
        self._machine.gpu(device).generator.set_state(state)


class _Autocast(torch.autocast):
    """The tensors are really the CPU's, so the CPU's autocast stands in for CUDA's."""

    def __init__(self, device_type: str, *args: Any, **kwargs: Any) -> None:
        super().__init__("cpu" if device_type == "cuda" else device_type, *args, **kwargs)


@contextmanager
def answering_for(machine: Machine) -> Iterator[None]:
    cuda = _Cuda(machine)
    functions = {name: getattr(cuda, name) for name in vars(_Cuda) if not name.startswith("_")}
    with (
        mock.patch.multiple(torch.cuda, CUDAGraph=Graph, Stream=Stream, **functions),
        mock.patch.object(torch, "autocast", _Autocast),
    ):
        yield
