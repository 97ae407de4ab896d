"""What a run does and says when the GPU's memory runs out."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fedcore.util.errors import UserError

# CUDA's libraries allocate outside torch, and report a failure as a plain RuntimeError.
_LIBRARY_MESSAGES = ("CUDA error: out of memory", "STATUS_ALLOC_FAILED")


class GpuMemoryError(UserError):
    """The run needs more memory than the GPU has free, even in its smallest pieces."""


@contextmanager
def explaining_lack_of_memory(what: str) -> Iterator[None]:
    """Turn an out-of-memory error that nothing could recover from into a message."""
    try:
        yield
    except RuntimeError as error:
        from_library = any(message in str(error) for message in _LIBRARY_MESSAGES)
        if not (from_library or isinstance(error, torch.OutOfMemoryError)):
            raise
        raise GpuMemoryError(
            f"device: the GPU's memory cannot hold {what}; run fewer runs on this GPU at a time, "
            "ask for a larger GPU, or use the CPU"
        ) from None
