"""The random draws of ATR-Bench's code at seed 0, to tell chance from other causes of a difference.

That code seeds torch once. Under the backdoor it then crops and poisons every training image for
each attacker, and passes over the test images, before it initialises the network.
"""

from dataclasses import dataclass, replace
from functools import cache

import torch

from fedcore.attacks.backdoors import Backdoor
from fedcore.core.samples import Source
from fedcore.models.networks import SmallConvNet
from fedcore.plugin import Array, Part, Samples, Server, Spec

ATTACKERS, TRAINING_IMAGES, TEST_IMAGES, SHIFTS = (8, 9), 7291, 2007, 9  # on USPS


@cache
def drawn(backdoor: bool) -> tuple[dict[int, torch.Tensor], torch.Tensor]:
    """For each attacker, every image's two shifts and its lot; and the initial weights."""

    def image() -> list[float]:
        return [*torch.randint(SHIFTS, (2,)).tolist(), torch.rand(1).item()]

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        lots = {}
        if backdoor:
            lots = {id: torch.tensor([image() for _ in range(TRAINING_IMAGES)]) for id in ATTACKERS}
            torch.rand(TEST_IMAGES)
        return lots, torch.cat([p.detach().flatten() for p in SmallConvNet(10).parameters()])


class AtrStart(Part):
    """Starts the small CNN from the code's initial weights."""

    name, title = "atr-start", "ATR-Bench's start"

    def start(self, server: Server) -> Server:
        _, weights = drawn(isinstance(server.federation.spec.attack, AtrBackdoor))
        return replace(server, weights=weights.to(server.weights))


@dataclass(frozen=True, eq=False)
class Frozen:
    """Images that are augmented once, and not in each epoch."""

    source: Source
    chosen: torch.Tensor  # each row's view
    views = 1

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def device(self) -> torch.device:
        return self.source.device

    def take(self, rows: torch.Tensor, views: torch.Tensor | None = None) -> torch.Tensor:
        return self.source.take(rows, self.chosen[rows])


class AtrBackdoor(Backdoor):
    """The code's own crops and poisoned images, on USPS with its two attackers."""

    name, title, aliases = "atr-backdoor", "ATR-Bench's backdoor", ()

    def chosen(self, samples: Samples, client: int, spec: Spec) -> Array:
        return drawn(True)[0][client][samples.rows, 2].numpy() < self.probability

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        down, across, _ = drawn(True)[0][client].long().T.to(samples.source.device)
        frozen = Frozen(samples.source, down * SHIFTS + across)
        return super().poison(replace(samples, source=frozen), client, spec)
