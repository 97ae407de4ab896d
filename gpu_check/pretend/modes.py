"""The two torch modes that make tagged CPU tensors behave like a GPU's."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from gpu_check.pretend.kernels import is_nondeterministic
from gpu_check.pretend.machine import DeviceMistakeError, Gpu, Machine, gpu_of

aten = torch.ops.aten

_PROPERTIES: dict[Any, Callable[[Gpu], Any]] = {
    Tensor.device.__get__: lambda gpu: torch.device("cuda", gpu.index),
    Tensor.is_cuda.__get__: lambda gpu: True,
    Tensor.is_cpu.__get__: lambda gpu: False,
    Tensor.get_device: lambda gpu: gpu.index,
}
_MOVES = (Tensor.to, Tensor.cpu, Tensor.cuda, Tensor.type_as)
_CONVERSIONS = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)
# These take their indices from the CPU as well as from the indexed tensor's GPU.
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class DeviceRequests(TorchFunctionMode):
    """Answers questions about a tensor's device, and serves requests for `cuda` on the CPU."""

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self._machine = machine

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        source = next(filter(None, map(gpu_of, tensors_in([*args, *kwargs.values()]))), None)
        if source and func in _PROPERTIES:
            return _PROPERTIES[func](source)
        if source and func in (Tensor.numpy, Tensor.__array__):
            raise DeviceMistakeError(f"a tensor on cuda:{source.index} was handed to NumPy")
        if func in _MOVES:
            return self._move(func, args, kwargs)

        destination, device = source, kwargs.get("device")
        if device is not None and func is not torch._C._nn._parse_to:
            destination = self._machine.place(device)
            kwargs = kwargs | {"device": "cpu" if destination else device}
        if func in _CONVERSIONS:
            # These may share the memory of a NumPy array, which must not be tagged.
            return self._copy_to(destination, self._call(None, func, args, kwargs))
        return self._call(destination, func, args, kwargs, moving=device is not None)

    def _move(self, func: Any, args: Any, kwargs: Any) -> Tensor:
        tensor, *rest = args
        device, dtype = kwargs.get("device"), kwargs.get("dtype")
        destination = gpu_of(tensor)
        for argument in rest:
            if isinstance(argument, Tensor):
                destination, dtype = gpu_of(argument), argument.dtype
            elif isinstance(argument, torch.dtype):
                dtype = argument
            elif argument is not None and not isinstance(argument, bool):
                device = argument
        if func in (Tensor.cpu, Tensor.cuda) and device is None:
            device = func.__name__
        if device is not None:
            destination = self._machine.place(device)
            if destination is None and torch.device(device).type != "cpu":
                return func(*args, **kwargs)
        options = {name: kwargs[name] for name in ("copy", "memory_format") if name in kwargs}
        return self._copy_to(destination, tensor, dtype=dtype, **options)

    def _copy_to(self, destination: Gpu | None, tensor: Tensor, **options: Any) -> Tensor:
        if destination is not gpu_of(tensor):
            options["copy"] = True
        return self._call(destination, Tensor.to, (tensor,), options, moving=True)

    def _call(
        self, destination: Gpu | None, func: Any, args: Any, kwargs: Any, moving: bool = False
    ) -> Any:
        machine = self._machine
        before = machine.destination, machine.moving
        machine.destination, machine.moving = destination, moving
        try:
            return func(*args, **kwargs)
        finally:
            machine.destination, machine.moving = before


class DeviceRules(TorchDispatchMode):
    """Refuses operations that mix devices, and puts each result on its inputs' GPU."""

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self._machine = machine

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        inputs = list(tensors_in([*args, *kwargs.values()]))
        gpu = _common_gpu(func, inputs)
        if not inputs or self._machine.moving:
            gpu = self._machine.destination
        if gpu is None:
            return func(*args, **kwargs)

        _check_determinism(func, args, kwargs)
        draws = torch.Tag.nondeterministic_seeded in func.tags
        if draws and kwargs.get("generator") is not None:
            raise DeviceMistakeError(f"{func} got the CPU's generator for a tensor on a GPU")
        with gpu.drawing() if draws else nullcontext():
            result = func(*args, **kwargs)
        if not func.is_view:
            for tensor in tensors_in([result]):
                gpu.hold(tensor)
        return result


def tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def _common_gpu(func: Any, inputs: list[Tensor]) -> Gpu | None:
    """The device that the operation runs on. A single number may come from the CPU."""
    places = [gpu_of(tensor) for tensor in inputs]
    if not any(places):
        return None
    if func.overloadpacket in (aten.copy_, aten._has_compatible_shallow_copy_type):
        return places[0]
    gpu = next(filter(None, places))
    for position, (tensor, place) in enumerate(zip(inputs, places, strict=True)):
        if place is gpu:
            continue
        is_written = position == 0 and func._schema.is_mutable
        is_number = tensor.ndim == 0 and not is_written
        is_index = func.overloadpacket in _INDEXING and position > 0 and _can_index(tensor)
        if place is not None or not (is_number or is_index):
            other = f"cuda:{place.index}" if place else "the CPU"
            raise DeviceMistakeError(f"{func} got tensors on both cuda:{gpu.index} and {other}")
    return gpu


def _can_index(tensor: Tensor) -> bool:
    return tensor.dtype in (torch.int64, torch.int32, torch.bool)


def _check_determinism(func: Any, args: Any, kwargs: Any) -> None:
    if torch.are_deterministic_algorithms_enabled() and is_nondeterministic(func, args, kwargs):
        message = (
            f"{func.overloadpacket.__name__} does not have a deterministic implementation, but "
            "you set 'torch.use_deterministic_algorithms(True)'."
        )
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=1)
