"""An attack controls the last ⌊ratio · K⌋ of the K participants, whenever they are sampled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fedcore.core.component import Component
from fedcore.util.errors import NotApplicableError
from fedcore.util.geometry import column_blocks, finite_rows
from fedcore.util.lazy import torch
from fedcore.util.options import ProperShare, share_of

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.aggregator import Aggregator
    from fedcore.core.samples import Samples
    from fedcore.core.spec import Spec
    from fedcore.core.state import Server
    from fedcore.util.randomness import Key

Tamper = TypeVar("Tamper", bound=Callable[..., "Tensor"])


def untrained(tamper: Tamper) -> Tamper:
    """Mark a `tamper` that uses only the shape of `sight.own`, so attackers need not train.

    A subclass that overrides `tamper` loses the mark.
    """
    vars(tamper)["untrained"] = True
    return tamper


class Bait(NamedTuple):
    """Test samples that carry a backdoor's trigger, and the class that the attacker wants."""

    samples: Samples  # with their true labels
    target: int


@dataclass(frozen=True, eq=False)
class Sight:
    """What the attackers know in a round."""

    own: Tensor  # (f, d): the updates that they trained
    benign: Tensor  # the honest updates; their own, when they have none to go by
    cohort: int  # n
    key: Key
    server: Server | None = None  # with the model that they received; absent outside a run

    @classmethod
    def of(cls, updates: Tensor, honest: int, key: Key, server: Server | None = None) -> Sight:
        """Make it from a round's updates, of which the first `honest` rows are honest."""
        own, benign = updates[honest:], updates[:honest]
        if not (finite := finite_rows(benign)).all():  # the server will not see these either
            benign = benign[finite]
        return cls(own, benign if len(benign) else own, len(updates), key, server)

    def mean(self) -> Tensor:
        return self.benign.mean(0)

    def std(self) -> Tensor:
        """Return each coordinate's sample standard deviation, which is 0 for a single update."""
        blocks = column_blocks(self.benign)
        spread = torch.cat([(block - block.mean(0)).square_().sum(0) for block in blocks])
        return spread.div_(max(1, len(self.benign) - 1)).sqrt_()


@dataclass(frozen=True)
class Attack(Component):
    """The base class of the attacks. A subclass defines `poison`, `tamper` or both."""

    kind = "attack"

    ratio: ProperShare = 0.2

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        """Return an attacker's training data. It is called once, before the first round."""
        return samples

    def tamper(self, sight: Sight) -> Tensor:
        """Return the updates that the attackers send: one row each, or one vector for all."""
        return sight.own

    def bait(self, test: Samples, spec: Spec) -> Bait | None:
        """Return the test samples on which a backdoor should fire, if this attack has one."""
        return None

    def tampers(self) -> bool:
        return type(self).tamper is not Attack.tamper

    def needs_training(self) -> bool:
        return not hasattr(self.tamper, "untrained")

    def attackers(self, clients: int) -> range:
        return self.suspects(clients)

    def suspects(self, clients: int) -> range:
        """Return the clients that count towards the f that a rule is told."""
        return range(clients - share_of(self.ratio, clients), clients)

    def against(self, aggregator: Aggregator) -> Attack:
        """Return this attack with every option that depends on the defence filled in."""
        return self if self.ratio else NoAttack()

    def check(self, spec: Spec) -> list[str]:
        if not self.attackers(spec.participants):
            raise NotApplicableError(
                f"attack.ratio: {self.ratio} of {spec.participants} clients is no client; "
                "raise it, or use `attack: none`"
            )
        return []


@dataclass(frozen=True)
class NoAttack(Attack):
    """Nobody attacks. A rule that is told f still expects `ratio` of the clients to."""

    name, title = "none", "No attack"

    ratio: ProperShare = 0.0

    def attackers(self, clients: int) -> range:
        return range(0)

    def against(self, aggregator: Aggregator) -> Attack:
        # Where the ratio changes nothing, dropping it lets studies share the run.
        return self if aggregator.expects_attackers() else replace(self, ratio=0.0)

    def check(self, spec: Spec) -> list[str]:
        return []
