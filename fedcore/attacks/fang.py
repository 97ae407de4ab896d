"""The Fang attack, which is tailored to the defence."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack, Sight, untrained
from fedcore.util.geometry import krum_scores, norms, products_with, squared_distances
from fedcore.util.lazy import torch
from fedcore.util.options import Real
from fedcore.util.randomness import stream

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Fang(Attack):
    """Pushes each coordinate against the sign of the honest mean, as far as the rule allows.

    See Fang et al., USENIX Security 2020.
    """

    name, title = "fang", "Fang"

    target: Literal["krum", "trimmed-mean"] | None = None  # follows the defence unless given
    b: Annotated[Real, Field(ge=1)] = 2.0

    def against(self, aggregator: Aggregator) -> Attack:
        if self.target or not self.ratio:
            return super().against(aggregator)
        selects = aggregator.selects_by_distance
        return replace(self, target="krum" if selects else "trimmed-mean")

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        if self.target == "krum":
            return self._against_krum(sight)
        return self._against_trimming(sight)

    def _against_trimming(self, sight: Sight) -> Tensor:
        """Draw each value from just outside the honest range, up to a factor b from its edge."""
        rising = sight.mean() > 0
        edge = sight.benign.amin(0).where(rising, sight.benign.amax(0))
        beyond = torch.where(rising == (edge > 0), edge / self.b, edge * self.b)
        draws = stream(*sight.key).random(sight.own.shape, dtype="float32")
        return torch.lerp(edge, beyond, torch.from_numpy(draws).to(edge))

    def _against_krum(self, sight: Sight) -> Tensor:
        """Return -step * sign(honest mean), halving the step until Krum would pick it."""
        honest, d = sight.benign.shape
        signs, f = sight.mean().sign(), len(sight.own)
        pairwise, lengths = squared_distances(sight.benign).cpu(), norms(sight.benign).cpu()
        along, size = products_with(sight.benign, signs).cpu(), int(signs.count_nonzero())
        # The paper's Theorem 1 bounds the step.
        nearest = float(krum_scores(pairwise.sqrt(), 0).min()) / max(1, honest - f - 1)
        step = (nearest + float(lengths.max())) / math.sqrt(d)
        distances = torch.block_diag(pairwise, pairwise.new_zeros(f, f))
        while step >= 1e-5:
            # The squared distance from each honest update to -step * signs, multiplied out.
            apart = lengths.square() + 2 * step * along + step**2 * size
            distances[honest:, :honest], distances[:honest, honest:] = apart, apart[:, None]
            if krum_scores(distances, f).argmin() >= honest:
                break
            step /= 2
        return -step * signs
