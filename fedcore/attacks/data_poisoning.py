"""Attackers who train honestly on wrong labels."""

from dataclasses import dataclass, replace

import numpy as np

from fedcore.core.attack import Attack
from fedcore.core.samples import Samples
from fedcore.core.spec import Spec
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError
from fedcore.util.options import Share
from fedcore.util.randomness import stream


@dataclass(frozen=True)
class LabelFlipping(Attack):
    """Moves each label, with some `probability`, by an offset modulo the number of classes."""

    probability: Share = 0.5

    def offsets(self, random: np.random.Generator, count: int, classes: int) -> Array:
        """Return an offset for each of `count` samples."""
        raise NotImplementedError

    def check(self, spec: Spec) -> list[str]:
        if not spec.dataset.classes:
            raise NotApplicableError(
                f"attack: {self.name} needs one class label for each sample; use another attack"
            )
        return super().check(spec)

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        random, classes = stream(spec.seed, client, "poison"), spec.dataset.classes
        flipped = random.random(len(samples)) < self.probability
        offsets = self.offsets(random, len(samples), classes)
        wrong = (samples.labels + offsets) % classes
        return replace(samples, labels=np.where(flipped, wrong, samples.labels))


@dataclass(frozen=True)
class PairFlipping(LabelFlipping):
    """A flipped label y becomes y + 1, the next class (Han et al., NeurIPS 2018)."""

    name, title = "pair-flipping", "Pair flipping"
    aliases = ("pair-flip",)

    def offsets(self, random: np.random.Generator, count: int, classes: int) -> Array:
        return np.ones(count, np.int64)


@dataclass(frozen=True)
class SymmetryFlipping(LabelFlipping):
    """A flipped label becomes any other, with equal chances (van Rooyen et al., NeurIPS 2015)."""

    name, title = "symmetry-flipping", "Symmetry flipping"
    aliases = ("sym-flip",)

    def offsets(self, random: np.random.Generator, count: int, classes: int) -> Array:
        return random.integers(1, classes, count)
