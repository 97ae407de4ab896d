"""Keyed randomness: a stream depends on its key alone, never on what was drawn before."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

Key = tuple[int | str, ...]  # by convention (seed, round, client, purpose)


class _HashSeed(np.random.bit_generator.ISeedSequence):
    """Seeds a generator from a key's hash. NumPy's own seeding costs more than a small shuffle."""

    def __init__(self, key: Key) -> None:
        self._hash = hashlib.shake_128("/".join(map(str, key)).encode())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.frombuffer(self._hash.digest(n_words * np.dtype(dtype).itemsize), dtype)


def stream(*key: int | str) -> np.random.Generator:
    """Return a new random generator. The same key always gives the same numbers."""
    return np.random.Generator(np.random.PCG64(_HashSeed(key)))  # type: ignore[arg-type]


def normal_like(tensor: Tensor, key: Key) -> Tensor:
    """Return standard normal noise in the tensor's shape. It is the same on every device."""
    noise = stream(*key).standard_normal(tensor.shape, dtype=np.float32)
    return torch.from_numpy(noise).to(tensor)


@contextmanager
def torch_seeded(key: Key, device: torch.device) -> Iterator[None]:
    """Seed torch's own generator (initialisation, dropout) from the key, and restore it after."""
    on_gpu, seed = device.type == "cuda", int(stream(*key).integers(2**63))
    with torch.random.fork_rng(devices=[device] if on_gpu else [], device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield
