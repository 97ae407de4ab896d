"""Counts the operations on a GPU, and the reads for which the host must wait for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from gpu_check.pretend.machine import gpu_of
from gpu_check.pretend.modes import tensors_in

aten = torch.ops.aten

# These return a number, or a tensor whose shape depends on the values.
_READS = (aten._local_scalar_dense, aten.equal, aten.masked_select, aten.nonzero, aten._unique2)
_LAUNCH_NOTHING = (
    aten._unsafe_view,
    aten.empty,
    aten.empty_like,
    aten.empty_strided,
    aten.new_empty,
)


@dataclass
class Counts:
    operations: int = 0
    reads: int = 0


@contextmanager
def counting() -> Iterator[Counts]:
    """This works on real and on pretend GPUs."""
    counts = Counts()
    with _Copies(counts), _Operations(counts):
        yield counts


class _Operations(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self._counts = counts

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.is_view or func.overloadpacket in _LAUNCH_NOTHING:
            return result
        if any(map(_is_on_gpu, tensors_in([args, result]))):
            self._counts.operations += 1
            if is_host_read(func, args):
                self._counts.reads += 1
        return result


class _Copies(TorchFunctionMode):
    """Counts the copies of whole tensors to the host."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self._counts = counts

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        copies = func is Tensor.tolist or (func in (Tensor.cpu, Tensor.to) and result.is_cpu)
        if copies and _is_on_gpu(args[0]):
            self._counts.reads += 1
        return result


def is_host_read(func: Any, args: Any) -> bool:
    if func.overloadpacket is not aten.index:
        return func.overloadpacket in _READS
    return any(index.dtype == torch.bool for index in tensors_in(args[1]))


def _is_on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda or gpu_of(tensor) is not None
