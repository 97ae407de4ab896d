"""Ways to shrink an update x of d weights. Statistics, side vectors and downloads stay dense."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.compression import Compression
from fedcore.util.geometry import mask_of_largest
from fedcore.util.lazy import torch
from fedcore.util.options import Count, PositiveShare
from fedcore.util.randomness import Key, stream

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class TopK(Compression):
    """Sends the ⌈share * d⌉ largest magnitudes with their places (Stich et al., NeurIPS 2018)."""

    name, title = "top-k", "Top-k"
    error_feedback = True

    share: PositiveShare = 0.01

    def kept(self, weights: int) -> int:
        return math.ceil(Fraction(str(self.share)) * weights)  # in floats, 0.07 * 100 is above 7

    def decoded(self, update: Tensor, key: Key) -> Tensor:
        return update * mask_of_largest(update.abs(), self.kept(len(update)))

    def message_bytes(self, weights: int) -> int:
        return 8 * self.kept(weights)  # a float32 and an int32


@dataclass(frozen=True)
class Qsgd(Compression):
    """Rounds at random, without bias, to a few levels (Alistarh et al., NeurIPS 2017).

    In each bucket of norm r, the levels are the multiples of r / `levels`.
    """

    name, title = "qsgd", "QSGD"

    levels: Count = 7
    bucket: Count = 512

    def decoded(self, update: Tensor, key: Key) -> Tensor:
        size = min(self.bucket, len(update))
        buckets = torch.nn.functional.pad(update, (0, -len(update) % size)).view(-1, size)
        spacing = buckets.norm(dim=1, keepdim=True) / self.levels
        scaled = buckets / spacing.where(spacing > 0, 1)
        draws = torch.from_numpy(stream(*key).random(buckets.shape, np.float32)).to(update)
        rounded = scaled.floor() + (draws < scaled - scaled.floor())
        return (rounded * spacing).flatten()[: len(update)]

    def message_bytes(self, weights: int) -> int:
        bits = math.ceil(math.log2(2 * self.levels + 1))
        return 4 * math.ceil(weights / self.bucket) + math.ceil(weights * bits / 8)


@dataclass(frozen=True)
class Sign(Compression):
    """Sends each weight's sign, and the mean magnitude (Karimireddy et al., ICML 2019).

    One bit cannot say 0, so that counts as positive.
    """

    name, title = "sign", "Sign"
    error_feedback = True

    def decoded(self, update: Tensor, key: Key) -> Tensor:
        magnitude = update.abs().mean()
        return magnitude.where(update >= 0, -magnitude)

    def message_bytes(self, weights: int) -> int:
        return 4 + math.ceil(weights / 8)
