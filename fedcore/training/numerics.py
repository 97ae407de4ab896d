"""Fixes the settings that torch's numbers depend on during a run, and restores the caller's."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

FAST_VARIABLE = "FEDCORE_FAST_CUDA"  # 1 gives up determinism and allows TF32
_CUBLAS_VARIABLE = "CUBLAS_WORKSPACE_CONFIG"
_ALERT = " does not have a deterministic implementation"


@dataclass
class Numerics:
    """How a run computes. The operations are added as torch reports them."""

    fast: bool = False
    tf32: bool = False
    nondeterministic_operations: set[str] = field(default_factory=set)

    @property
    def deterministic(self) -> bool:
        return not (self.fast or self.nondeterministic_operations)

    def warnings(self) -> list[str]:
        if not self.nondeterministic_operations:
            return []
        names = ", ".join(sorted(self.nondeterministic_operations))
        return [
            f"CUDA has no deterministic kernel for {names}, so a repeated or resumed run may "
            "give slightly different numbers."
        ]


@contextmanager
def fixed_numerics(device: torch.device, threads: int) -> Iterator[Numerics]:
    """On CUDA, the default is deterministic kernels in full float32 precision."""
    numerics, cudnn = Numerics(), torch.backends.cudnn
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        stack.enter_context(torch.enable_grad())
        if device.type == "cuda":
            numerics.fast = os.environ.get(FAST_VARIABLE) == "1"
            numerics.tf32 = numerics.fast and torch.cuda.get_device_capability(device) >= (8, 0)
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(_tf32(numerics.tf32))
            _set_until_exit(stack, cudnn, "deterministic", not numerics.fast)
            _set_until_exit(stack, cudnn, "benchmark", numerics.fast)
            if not numerics.fast:
                stack.enter_context(_deterministic_kernels())
                stack.enter_context(_collecting_alerts(numerics.nondeterministic_operations))
        yield numerics


@contextmanager
def _deterministic_kernels() -> Iterator[None]:
    with ExitStack() as stack:
        # This is use_deterministic_algorithms(True, warn_only=True), less its import of the
        # compiler. A user's model may need an operation that has no deterministic kernel.
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("warn")
        # Filling every new tensor with NaN would add a launch to most operations.
        _set_until_exit(stack, torch.utils.deterministic, "fill_uninitialized_memory", False)
        # When torch only warns, the fused attention kernels stay nondeterministic.
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if _CUBLAS_VARIABLE not in os.environ:
            stack.callback(os.environ.pop, _CUBLAS_VARIABLE, None)
            os.environ[_CUBLAS_VARIABLE] = ":4096:8"
        yield


@contextmanager
def _collecting_alerts(operations: set[str]) -> Iterator[None]:
    """Collect the operations that torch reports as nondeterministic. Other warnings pass on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("always", message=f".*{_ALERT}")
        show = warnings.showwarning

        def collect_or_show(message: Warning | str, *details: Any, **options: Any) -> None:
            operation, found, _ = str(message).partition(_ALERT)
            if found:
                operations.add(operation)
            else:
                show(message, *details, **options)

        warnings.showwarning = collect_or_show
        yield


@contextmanager
def _tf32(allowed: bool) -> Iterator[None]:
    """torch has an old and a new set of flags for TF32, and some code fails if they disagree."""
    backends: Any = torch.backends
    operations = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    with ExitStack() as stack:
        for each in [*operations, backends.mkldnn.matmul]:
            stack.callback(setattr, each, "fp32_precision", each.fp32_precision)
        # An old flag cannot be read if the caller has set only the new ones. It is then left.
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("high" if allowed else "highest")
        with suppress(RuntimeError):
            _set_until_exit(stack, backends.cudnn, "allow_tf32", allowed)
        for each in operations:
            each.fp32_precision = "tf32" if allowed else "ieee"
        backends.mkldnn.matmul.fp32_precision = "ieee"  # the old flag also reaches the CPU
        yield


def _set_until_exit(stack: ExitStack, owner: object, name: str, value: object) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
