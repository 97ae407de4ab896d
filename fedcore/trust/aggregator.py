"""An aggregation rule maps n finite updates, an (n, d) matrix, to one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

from fedcore.component import Component
from fedcore.errors import UserError
from fedcore.options import Natural, share_of

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.engine.state import Vectors
    from fedcore.randomness import Key
    from fedcore.spec import Spec


@dataclass(frozen=True, eq=False)
class Context:
    """What a rule may know besides the updates."""

    weights: Tensor  # the clients' weights, which sum to 1
    f: int  # attackers among them
    key: Key


@dataclass(frozen=True, eq=False)
class Verdict:
    delta: Tensor
    shares: Tensor  # each client's part in `delta`; they sum to 1, or are all 0
    rejects: bool = True  # whether a share of 0 also bars the client's statistics and side vectors
    memory: Vectors = field(default_factory=dict)

    @classmethod
    def weighted(cls, updates: Tensor, weights: Tensor) -> Verdict:
        """The average under any non-negative weights; zero if they all are."""
        total = weights.sum()
        shares = (weights / total if total > 0 else weights).to(updates)
        return cls(shares @ updates, shares)

    def accepted(self) -> list[bool]:
        return [share > 0 or not self.rejects for share in self.shares.tolist()]


@dataclass(frozen=True)
class Aggregator(Component):
    kind = "aggregator"

    streams: ClassVar[bool] = False  # averaging its verdicts on groups gives that on the whole

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        raise NotImplementedError

    def judge(self, updates: Tensor, context: Context) -> Verdict:
        """What the round loop calls."""
        return self.combine(updates, context)

    def expects_attackers(self) -> bool:
        """Whether it must be told how many there are."""
        return False

    def check(self, spec: Spec) -> list[str]:
        return self.check_cohort(spec.cohort_size, share_of(spec.attack.ratio, spec.cohort_size))

    def check_cohort(self, n: int, f: int) -> list[str]:
        """As `check`, for n updates of which f are hostile."""
        return []


@dataclass(frozen=True)
class CountingAggregator(Aggregator):
    """A rule that is told f, the number of attackers."""

    f: Natural | None = None  # the true number in each cohort unless given

    def most_attackers(self, n: int) -> int:
        """The largest f for which the rule can be computed; negative if there is none."""
        raise NotImplementedError

    def caveat(self, n: int, f: int) -> str | None:
        """A footnote if the rule can be computed here but has no guarantee."""
        return None

    def judge(self, updates: Tensor, context: Context) -> Verdict:
        # Sampling or dropped updates can leave a cohort with more attackers than were planned for.
        f = min(context.f if self.f is None else self.f, self.most_attackers(len(updates)))
        return super().judge(updates, replace(context, f=max(f, 0)))

    def expects_attackers(self) -> bool:
        return self.f is None

    def check_cohort(self, n: int, f: int) -> list[str]:
        f = f if self.f is None else self.f
        if f > self.most_attackers(n):
            raise UserError(
                f"aggregator: {self.name} cannot be computed for {n} clients a round with f = {f}; "
                "use more clients, or a lower `attack.ratio` or `aggregator.f`"
            )
        return [caveat] if (caveat := self.caveat(n, f)) else []
