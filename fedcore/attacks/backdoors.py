"""Attackers who teach the model to give a target class for marked inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.attack import Attack, Bait
from fedcore.core.samples import Samples, capturable
from fedcore.core.spec import Spec
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.lazy import torch
from fedcore.util.options import Natural, NonNegative, Share
from fedcore.util.randomness import Key, stream

if TYPE_CHECKING:
    from torch import Tensor

# The trigger: four runs of three pixels in channel 0, each as (row, first column).
SEGMENTS = ((0, 0), (0, 4), (2, 0), (2, 4))


@dataclass(frozen=True)
class TargetedAttack(Attack):
    """An attack that poisons each sample with some `probability` and labels it `target`."""

    target: Natural = 2
    probability: Share = 0.5

    def chosen(self, samples: Samples, client: int, spec: Spec) -> Array:
        """Return a mask of the samples that this attacker poisons."""
        return stream(spec.seed, client, "poison").random(len(samples)) < self.probability

    def relabelled(self, samples: Samples, chosen: Array) -> Samples:
        return replace(samples, labels=np.where(chosen, self.target, samples.labels))

    def check(self, spec: Spec) -> list[str]:
        if spec.dataset.modality != "images":
            raise NotApplicableError(
                f"attack: {self.name} marks images with a trigger, and this dataset has no images; "
                "use another attack"
            )
        require_class("target", self.target, spec)
        return super().check(spec)


@dataclass(frozen=True)
class Backdoor(TargetedAttack):
    """Stamps a trigger on some images and labels them `target` (Gu et al., 2017).

    The trigger sets twelve pixels to 1, after augmentation and normalisation.
    """

    name, title = "backdoor", "Backdoor"
    aliases = ("trigger-backdoor",)

    def segments(self, attacker: int, attackers: int) -> tuple[tuple[int, int], ...]:
        """Return the parts of the trigger that attacker number `attacker`, from 0, stamps."""
        return SEGMENTS

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        attackers = self.attackers(spec.participants)
        chosen = self.chosen(samples, client, spec)
        segments = self.segments(attackers.index(client), len(attackers))
        return _stamped(self.relabelled(samples, chosen), chosen, segments, spec)

    def bait(self, test: Samples, spec: Spec) -> Bait:
        return Bait(_stamped(test, np.ones(len(test), bool), SEGMENTS, spec), self.target)


@dataclass(frozen=True)
class Dba(Backdoor):
    """Distributed backdoor: each attacker stamps only a part of the trigger.

    The trigger's four segments are dealt out in turn, and repeat if there are more than four
    attackers. Test images get the whole trigger (Xie et al., ICLR 2020).
    """

    name, title = "dba", "DBA"

    def segments(self, attacker: int, attackers: int) -> tuple[tuple[int, int], ...]:
        return SEGMENTS[attacker % len(SEGMENTS) :: attackers]


@dataclass(frozen=True)
class SemanticBackdoor(TargetedAttack):
    """Labels some images of the class `source` as `target`, and adds faint noise to them.

    The noise is drawn once from N(0, std^2). This is ATR-Bench's form of Bagdasaryan et al., 2020.
    """

    name, title = "semantic-backdoor", "Semantic backdoor"

    source: Natural = 3
    std: NonNegative = 0.05

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        chosen = self.chosen(samples, client, spec) & (samples.labels == self.source)
        return self._noisy(self.relabelled(samples, chosen), chosen, (client, "noise"), spec)

    def bait(self, test: Samples, spec: Spec) -> Bait:
        own = test.subset(np.flatnonzero(test.labels == self.source))
        return Bait(self._noisy(own, np.ones(len(own), bool), ("test", "noise"), spec), self.target)

    def check(self, spec: Spec) -> list[str]:
        notes = super().check(spec)
        require_class("source", self.source, spec)
        if self.source == self.target:
            raise UserError(
                "attack.source: the source class is the same as `attack.target`; name another class"
            )
        return notes

    def _noisy(self, samples: Samples, chosen: Array, key: Key, spec: Spec) -> Samples:
        shape, device = (1 + chosen.sum(), *spec.input_shape), samples.source.device
        noise = self.std * stream(spec.seed, *key).standard_normal(shape, np.float32)
        noise[0] = 0  # for the samples that were not chosen
        table = torch.from_numpy(noise).to(device)
        places = torch.from_numpy(np.where(chosen, chosen.cumsum(), 0)).to(device)  # rows of table
        add_noise = capturable(lambda inputs, positions: inputs + table[places[positions]])
        return replace(samples, edit=add_noise)


def _stamped(
    samples: Samples, chosen: Array, segments: tuple[tuple[int, int], ...], spec: Spec
) -> Samples:
    """Return the samples with these segments stamped on the chosen ones as they are read."""
    pixels = np.zeros(spec.input_shape, bool)
    for row, column in segments:
        pixels[0, row, column : column + 3] = True
    trigger, marked = (torch.from_numpy(a).to(samples.source.device) for a in (pixels, chosen))

    @capturable
    def stamp(inputs: Tensor, positions: Tensor) -> Tensor:
        # A grey image becomes three channels here if the model has three, and only one is marked.
        stamped = inputs.expand(-1, len(trigger), -1, -1).clone(memory_format=torch.channels_last)
        stamped[:, :, :3].masked_fill_(marked[positions].view(-1, 1, 1, 1) & trigger[:, :3], 1)
        return stamped

    return replace(samples, edit=stamp)


def require_class(option: str, label: int, spec: Spec) -> None:
    if not spec.dataset.classes:
        raise NotApplicableError(
            f"attack: {spec.attack.name} needs one class label for each sample; use another attack"
        )
    if label >= spec.dataset.classes:
        raise UserError(
            f"attack.{option}: {spec.dataset.name} has no class {label}; "
            f"choose from 0 to {spec.dataset.classes - 1}"
        )
