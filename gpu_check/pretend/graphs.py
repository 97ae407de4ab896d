"""Pretend CUDA graphs, which record torch's operations and repeat them on the same tensors."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from gpu_check.counting import is_host_read
from gpu_check.pretend.machine import gpu_of
from gpu_check.pretend.modes import tensors_in


class Graph(TorchDispatchMode):
    """Stands in for `torch.cuda.CUDAGraph`.

    A real capture computes nothing. This one must compute, and so it undoes the changes when it
    ends. As on a GPU, a replay runs none of the captured code's Python.
    """

    def __init__(self) -> None:
        super().__init__()
        self._operations: list[tuple[Any, Any, Any, list[Tensor]]] = []
        self._originals: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def pool(self) -> None:
        """Pretend graphs share no memory."""

    def capture_begin(self, pool: None = None) -> None:
        self._generator = torch.cuda.get_rng_state()
        self.__enter__()

    def capture_end(self) -> None:
        self.__exit__(None, None, None)
        with torch._C._DisableTorchDispatch():
            for storage, original in self._originals.values():
                storage.copy_(original)
        self._originals.clear()
        torch.cuda.set_rng_state(self._generator)

    @torch.no_grad()
    def replay(self) -> None:
        with torch.autocast("cuda", enabled=False):
            for func, args, kwargs, buffers in self._operations:
                results = tensors_in([func(*args, **kwargs)])
                for buffer, result in zip(buffers, results, strict=False):
                    buffer.copy_(result)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        inputs = list(tensors_in([*args, *kwargs.values()]))
        if any(map(gpu_of, inputs)) and is_host_read(func, args):
            raise RuntimeError("called a synchronizing CUDA operation")
        if not func.is_view:  # BatchNorm changes its statistics without declaring it
            for tensor in inputs:
                self._keep(tensor.untyped_storage())
        result = func(*args, **kwargs)
        outputs = list(tensors_in([result]))
        if any(map(gpu_of, outputs)) and any(each.ndim and not gpu_of(each) for each in inputs):
            raise RuntimeError("called a synchronizing CUDA operation")  # a copy from the host
        if not func.is_view and any(map(gpu_of, [*inputs, *outputs])):
            self._operations.append((func, args, kwargs, outputs))
        return result

    def _keep(self, storage: torch.UntypedStorage) -> None:
        if id(storage) not in self._originals:
            with torch._C._DisableTorchDispatch():
                self._originals[id(storage)] = storage, storage.clone()


class Stream:
    """Pretend GPUs compute at once, so their streams never wait."""

    def wait_stream(self, other: "Stream") -> None:
        pass
