"""The edge-case backdoor, which has no trigger and lives where honest clients have no data."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from fedcore.attacks.backdoors import require_class
from fedcore.core.attack import Attack, Bait
from fedcore.core.samples import Samples
from fedcore.core.spec import Spec
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.lazy import torch
from fedcore.util.options import Natural, PositiveShare
from fedcore.util.randomness import stream

_CLEAN_PER_RARE = 4


@dataclass(frozen=True)
class EdgeCase(Attack):
    """Attackers label rare images of the class `source` as `target` (Wang et al., NeurIPS 2020).

    The rare ones are the `tail` of the class that lies farthest from its mean image. Every attacker
    trains on all of them, with four of its own images for each, and no other client holds any.
    """

    name, title = "edge-case", "Edge case"

    target: Natural = 2
    source: Natural = 3
    tail: PositiveShare = 0.05

    def check(self, spec: Spec) -> list[str]:
        if spec.dataset.modality != "images":
            raise NotApplicableError(
                "attack: edge-case picks rare images, and this dataset has no images; use another "
                "attack"
            )
        require_class("target", self.target, spec)
        require_class("source", self.source, spec)
        if self.source == self.target:
            raise UserError(
                "attack.source: the source class is the same as `attack.target`; name another class"
            )
        note = "The edge cases are the class's least typical images, and not outside images."
        return [*super().check(spec), note]

    def rare_rows(self, samples: Samples) -> Array:
        """Return the source's rows of the least typical samples of the class."""
        rows = np.unique(samples.rows[samples.labels == self.source])
        if not len(rows):
            raise UserError(
                f"attack.source: the training or test set has no image of class {self.source}; "
                "name another class"
            )
        inputs = samples.source.take(torch.from_numpy(rows).to(samples.source.device)).flatten(1)
        distances = (inputs.double() - inputs.double().mean(0)).norm(dim=1).cpu().numpy()
        count = max(1, math.floor(self.tail * len(rows) + 1e-9))
        return rows[np.argsort(-distances, kind="stable")[:count]]

    def deal_samples(
        self, clients: list[Samples], spec: Spec
    ) -> tuple[list[Samples], list[Samples]]:
        rows, labels = np.concatenate([[each.rows, each.labels] for each in clients], axis=1)
        rare = self.rare_rows(replace(clients[0], rows=rows, labels=labels))
        clean = [each.subset(np.flatnonzero(~np.isin(each.rows, rare))) for each in clients]
        if not all(clean):
            raise UserError(
                "attack.tail: a client holds only edge cases, and would be left with no data; use "
                "a smaller tail"
            )
        poisoned, count = list(clean), _CLEAN_PER_RARE * len(rare)
        for id in self.attackers(spec.participants):
            order = stream(spec.seed, id, "poison").permutation(len(clean[id]))
            own = clean[id].subset(np.resize(order, count))
            labels = np.concatenate([own.labels, np.full(len(rare), self.target)])
            poisoned[id] = replace(own, rows=np.concatenate([own.rows, rare]), labels=labels)
        return poisoned, clean

    def bait(self, test: Samples, spec: Spec) -> Bait:
        is_rare = np.isin(test.rows, self.rare_rows(test))
        return Bait(test.subset(np.flatnonzero(is_rare)), self.target)
