"""Keyed randomness: a stream depends on its key alone, never on what was drawn before."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from fedcore.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

Key = tuple[int | str, ...]  # by convention (seed, round, client, purpose)


def _seed(key: Key) -> int:
    text = "/".join(map(str, key))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def stream(*key: int | str) -> np.random.Generator:
    return np.random.default_rng(_seed(key))


def normal_like(tensor: Tensor, key: Key) -> Tensor:
    """Standard normal noise that is the same on every device."""
    noise = stream(*key).standard_normal(tensor.shape, dtype=np.float32)
    return torch.from_numpy(noise).to(tensor)


@contextmanager
def torch_seeded(key: Key, device: torch.device) -> Iterator[None]:
    """Key torch's own generator (initialisation, dropout), and restore the caller's after."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else [], device_type="cuda"):
        torch.default_generator.manual_seed(_seed(key))
        if on_gpu:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(_seed(key))
        yield
