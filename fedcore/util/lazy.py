"""`torch`, imported on first use, so that planning can read any component in no time."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["torch"]


class _Deferred:
    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module("torch"), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import torch
else:
    torch = _Deferred()
