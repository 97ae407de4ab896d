"""An attack controls the last ⌊ratio · K⌋ of the K participants, whenever they are sampled."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fedcore.core.component import Component
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.geometry import column_blocks, finite_rows
from fedcore.util.lazy import torch
from fedcore.util.options import Count, ProperShare, share_of

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.aggregator import Aggregator, Verdict
    from fedcore.core.job import Job
    from fedcore.core.samples import Samples
    from fedcore.core.spec import Spec
    from fedcore.core.state import Client, Server, Vectors
    from fedcore.util.randomness import Key

Tamper = TypeVar("Tamper", bound=Callable[..., "Tensor | Tampered"])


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


class Tampered(NamedTuple):
    """What `tamper` may return if the attackers want to remember something."""

    updates: Tensor
    memory: Vectors


@dataclass(frozen=True, eq=False)
class Sight:
    """What the attackers know in a round."""

    own: Tensor  # (f, d): the updates that they trained
    benign: Tensor  # the honest updates; their own, when they have none to go by
    cohort: int  # n
    key: Key
    server: Server | None = None  # with the model that they received; absent outside a run
    clients: Sequence[int] = ()  # the id for each row of `own`
    benign_clients: Sequence[int] = ()
    weight: float = 1.0  # their summed share of the cohort's weights
    rule: Callable[[Tensor], Verdict] | None = (
        None  # the actual one, which a trial leaves as it was
    )

    @classmethod
    def of(cls, updates: Tensor, honest: int, key: Key, server: Server | None = None) -> Sight:
        """Make it from a round's updates, of which the first `honest` rows are honest."""
        own, benign = updates[honest:], updates[:honest]
        if not (finite := finite_rows(benign)).all():  # the server will not see these either
            benign = benign[finite]
        return cls(own, benign if len(benign) else own, len(updates), key, server)

    def try_rule(self, crafted: Tensor) -> Verdict:
        """Return the rule's verdict if the attackers sent this: a row each, or one for all."""
        assert self.rule, "only a run has a rule to try"
        return self.rule(crafted)

    def mean(self) -> Tensor:
        return self.benign.mean(0)

    def std(self) -> Tensor:
        """Return each coordinate's sample standard deviation, which is 0 for a single update."""
        blocks = column_blocks(self.benign)
        spread = torch.cat([(block - block.mean(0)).square_().sum(0) for block in blocks])
        return spread.div_(max(1, len(self.benign) - 1)).sqrt_()


@dataclass(frozen=True)
class Attack(Component):
    """The base class of the attacks. A subclass defines `poison`, `tamper` or both.

    The attackers' memory is a part of `server.memory`, under names that begin with `attack/`.
    """

    kind = "attack"

    ratio: ProperShare = 0.2
    # The first and the last round of the attack, counted from 1. In the others, all are honest.
    start: Count | None = field(default=None, kw_only=True)
    stop: Count | None = field(default=None, kw_only=True)

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        """Return an attacker's training data. It is called once, before the first round."""
        return samples

    def deal_samples(
        self, clients: list[Samples], spec: Spec
    ) -> tuple[list[Samples], list[Samples]]:
        """Return every client's samples for the rounds with the attack, and for those without."""
        attackers, poisoned = self.attackers(spec.participants), list(clients)
        for id in attackers:
            poisoned[id] = self.poison(clients[id], id, spec)
        return poisoned, clients

    def before_training(self, attackers: list[Client], server: Server) -> Vectors:
        """Return entries for the memory. It is called with the attackers of a round's cohort."""
        return {}

    def samples_now(self, attacker: Client, server: Server) -> Samples:
        """Return an attacker's training data for this round, if that depends on the memory."""
        return attacker.samples

    def plan_training(self, job: Job, attacker: Client, server: Server) -> Job:
        """Return the job that an attacker trains in place of the method's."""
        return job

    def tamper(self, sight: Sight) -> Tensor | Tampered:
        """Return the updates that the attackers send: one row each, or one vector for all."""
        return sight.own

    def bait(self, test: Samples, spec: Spec) -> Bait | None:
        """Return the test samples on which a backdoor should fire, if this attack has one."""
        return None

    def bait_now(self, bait: Samples, server: Server) -> Samples:
        """Return the bait's samples as they are scored now, if that depends on the memory."""
        return bait

    def observe_step(self, before: Server, after: Server) -> Vectors:
        """Return entries for the memory. It is called after every round, with or without attack."""
        return {}

    @cached_property
    def window(self) -> tuple[int, float]:
        """The first and the last round. A plugin's own `start` or `stop` is its own affair."""
        return self.built_in_option("start") or 1, self.built_in_option("stop") or math.inf

    def acts_in(self, round: int) -> bool:
        first, last = self.window
        return first <= round <= last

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
                f"attack.ratio: {self.ratio} of {spec.participants} clients is less than one "
                "attacker; raise the ratio, or use `attack: none`"
            )
        first, last = self.window
        if first > min(last, spec.train.rounds):
            raise UserError(
                f"attack.start: round {first} comes after `attack.stop` or the last round; lower it"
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
        ratio = self.ratio if aggregator.expects_attackers() else 0.0
        return replace(self, ratio=ratio, start=None, stop=None)

    def check(self, spec: Spec) -> list[str]:
        return []
