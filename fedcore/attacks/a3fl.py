"""A3FL, a backdoor whose trigger is optimised to survive attempts to unlearn it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fedcore.attacks.backdoors import TargetedAttack
from fedcore.core.attack import Bait
from fedcore.core.job import Query
from fedcore.core.samples import Samples, capturable
from fedcore.core.spec import Spec
from fedcore.core.state import Client, Server, Vectors
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError
from fedcore.util.lazy import torch
from fedcore.util.options import Natural, NonNegative, Positive, Share
from fedcore.util.randomness import stream

if TYPE_CHECKING:
    from torch import Tensor

_SIDE, _OFFSET, _FIRST_VALUE, _BOUND = 5, 2, 0.5, 2  # of the patch
_AREA = (..., slice(_OFFSET, _OFFSET + _SIDE), slice(_OFFSET, _OFFSET + _SIDE))
_UNLEARNING_EPOCHS = 5


@dataclass(frozen=True)
class A3fl(TargetedAttack):
    """The attackers share a patch, which they improve before each round (Zhang et al., 2023).

    In each of `passes`, they train a copy w' of w to ignore the patch. For each batch, the patch
    then moves by `step` against the sign of the gradient of CE(w) + weight * c * CE(w'), both
    towards the target. c is the mean cosine between the layers of w and w'.
    """

    name, title = "a3fl", "A3FL"

    probability: Share = 0.25
    passes: Natural = 10
    step: Positive = 0.01
    weight: NonNegative = 0.01

    def check(self, spec: Spec) -> list[str]:
        notes = super().check(spec)
        if spec.dataset.is_measured and min(spec.input_shape[1:]) < _OFFSET + _SIDE:
            raise NotApplicableError(
                "attack: a3fl needs images of at least 7 pixels a side; use larger images"
            )
        return notes

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        return self.relabelled(samples, self.chosen(samples, client, spec))

    def samples_now(self, attacker: Client, server: Server) -> Samples:
        chosen = self.chosen(attacker.samples, attacker.id, server.federation.spec)
        return _patched(attacker.samples, _patch_of(server), chosen)

    def bait(self, test: Samples, spec: Spec) -> Bait:
        return Bait(test, self.target)

    def bait_now(self, bait: Samples, server: Server) -> Samples:
        return _patched(bait, _patch_of(server))

    def before_training(self, attackers: list[Client], server: Server) -> Vectors:
        own, trainer = (
            [server.federation.clean[each.id] for each in attackers],
            server.federation.trainer,
        )
        rows, labels = np.concatenate([[each.rows, each.labels] for each in own], axis=1)
        samples, patch = replace(own[0], rows=rows, labels=labels), _patch_of(server)
        aimed = replace(samples, labels=np.full_like(labels, self.target))
        size = server.federation.spec.train.batch_size
        for number in range(self.passes):
            models = [(1.0, server.weights, server.statistics)]
            if number and self.weight:
                job = server.own_job(
                    _patched(samples, patch), _UNLEARNING_EPOCHS, f"unlearn {number}"
                )
                (fit,) = trainer.fit([job])
                models.append(
                    (self.weight * _mean_cosine(fit.weights, server), fit.weights, fit.statistics)
                )
            order = stream(*server.key("patch", number)).permutation(len(samples))
            for positions in np.split(order, range(size, len(order), size)):
                batch = _patched(aimed.subset(positions), patch)
                gradient = torch.zeros_like(patch)
                for factor, weights, statistics in models:
                    by_input = trainer.input_gradient(Query(weights, statistics, batch))
                    gradient += factor * by_input[_AREA].sum(0).nan_to_num()
                patch = (patch - self.step * gradient.sign()).clamp(-_BOUND, _BOUND)
        return {"attack/patch": patch}


def _patch_of(server: Server) -> Tensor:
    shape = (server.federation.spec.input_shape[0], _SIDE, _SIDE)
    return server.memory.get("attack/patch", server.weights.new_full(shape, _FIRST_VALUE))


def _patched(samples: Samples, patch: Tensor, chosen: Array | None = None) -> Samples:
    """Return the samples with the patch on the chosen ones, or else on all."""
    marks = np.ones(len(samples), bool) if chosen is None else chosen
    marked = torch.from_numpy(marks).to(patch.device)

    @capturable
    def stamp(inputs: Tensor, positions: Tensor) -> Tensor:
        stamped = inputs.expand(-1, len(patch), -1, -1).clone(memory_format=torch.channels_last)
        stamped[_AREA] = patch.where(marked[positions].view(-1, 1, 1, 1), stamped[_AREA])
        return stamped

    return replace(samples, edit=stamp)


def _mean_cosine(weights: Tensor, server: Server) -> float:
    network = server.federation.trainer.network
    sizes = [each.numel() for each in network.parameters() if each.requires_grad]
    pairs = zip(weights.split(sizes), server.weights.split(sizes), strict=True)
    return float(torch.stack([torch.cosine_similarity(*pair, dim=0) for pair in pairs]).mean())
