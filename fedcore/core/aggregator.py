"""An aggregation rule maps n finite updates, an (n, d) matrix, to one."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fedcore.core.component import Component, name_and_options
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.geometry import mixing_matrix
from fedcore.util.lazy import torch
from fedcore.util.options import Count, Natural, share_of
from fedcore.util.randomness import stream

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.dataset import Dataset
    from fedcore.core.spec import Spec
    from fedcore.core.state import Server, Vectors
    from fedcore.util.randomness import Key


@dataclass(frozen=True, eq=False)
class Context:
    """What a rule may know besides the updates."""

    weights: Tensor  # the clients' weights, which sum to 1
    f: int  # attackers among them
    key: Key
    clients: Sequence[int]  # their ids
    memory: Vectors = field(default_factory=dict)  # from its earlier verdicts
    server: Server | None = None  # absent outside a run
    statistics: Sequence[Tensor] = ()  # of each client's model


@dataclass(frozen=True, eq=False)
class Verdict:
    """A rule's aggregate, and how much of it came from each client."""

    delta: Tensor
    shares: Tensor  # each client's part in `delta`; they sum to 1, or are all 0
    rejects: bool = True  # whether a share of 0 also bars the client's statistics and side vectors
    memory: Vectors = field(default_factory=dict)
    averages: bool = False  # whether `delta` is the updates' average under `shares`
    attributes: bool = True  # false for a rule that gave no shares, where equal ones stand in
    selected: Tensor | None = None  # True for the updates that it chose, if `shares` cannot say

    @classmethod
    def weighted(cls, updates: Tensor, weights: Tensor) -> Verdict:
        """Return the average under any non-negative weights. It is zero if they all are."""
        total = weights.sum()
        shares = (weights / total if total > 0 else weights).to(updates)
        is_alone = len(updates) == 1 and total > 0  # a large model's updates come one at a time
        return cls(updates[0] if is_alone else shares @ updates, shares, averages=True)

    def accepted(self) -> list[bool]:
        """Return for each update whether its client's statistics and side vectors count."""
        return [share > 0 or not self.rejects for share in self.shares.tolist()]

    def chosen(self) -> list[bool]:
        """Return for each update whether the rule picked it.

        A rule that works on each coordinate, such as the median, picks all. See `shares` for those.
        """
        return self.accepted() if self.selected is None else self.selected.tolist()

    def through(self, mixing: Tensor) -> Verdict:
        """Return this verdict on `mixing @ updates` as one on the updates."""
        return replace(self, shares=self.shares.to(mixing) @ mixing, selected=None)


@dataclass(frozen=True)
class Aggregator(Component):
    """The base class of the rules. A subclass defines `combine`."""

    kind = "aggregator"

    weighs: ClassVar[bool] = False  # whether it heeds the clients' weights
    streams: ClassVar[bool] = False  # averaging its verdicts on groups gives that on the whole
    averages: ClassVar[bool] = False  # whether its step is always an average of the updates
    selects_by_distance: ClassVar[bool] = False  # as Krum does, which an attack may exploit
    screens: ClassVar[bool] = False  # whether it turns whole updates away, which is then counted
    tracks_clients: ClassVar[bool] = False  # whether it remembers each client's earlier updates

    # First replace each update by the mean of its n - f nearest (Allouah et al., AISTATS 2023).
    nnm: bool = field(default=False, kw_only=True)
    # Before that, average random buckets of this many updates (Karimireddy et al., ICLR 2022).
    bucketing: Count | None = field(default=None, kw_only=True)

    @classmethod
    def parse(cls, given: Any) -> Self:
        name, options = name_and_options(given, cls.kind)
        if mixed := re.fullmatch(r"nnm[\W_]+(.+)", name, re.IGNORECASE):
            return cls.parse(options | {"name": mixed[1], "nnm": True})
        bucketed = re.fullmatch(r"bucketing[\W_]+(.+)", name, re.IGNORECASE)
        if bucketed and not cls.find(name):
            return cls.parse({"bucketing": 2} | options | {"name": bucketed[1]})
        return super().parse(given)

    @cached_property
    def bucket_size(self) -> int:
        return self.built_in_option("bucketing") or 1

    @property
    def mixes_updates(self) -> bool:
        """Whether the rule gets averages of the updates in their place."""
        return self.nnm or self.bucket_size > 1

    @property
    def full_name(self) -> str:
        name = f"nnm-{self.name}" if self.nnm else self.name
        return f"bucketing-{name}" if self.bucket_size > 1 else name

    @property
    def full_title(self) -> str:
        title = f"NNM + {self.title}" if self.nnm else self.title
        return f"Bucketing + {title}" if self.bucket_size > 1 else title

    def combine(self, updates: Tensor, context: Context) -> Verdict | Tensor:
        """Return the aggregate of the rows, or a verdict that also says whose rows it used."""
        raise NotImplementedError

    def _verdict(self, updates: Tensor, context: Context) -> Verdict:
        answer = self.combine(updates, context)
        if not isinstance(answer, Verdict):
            equal = updates.new_full(updates.shape[:1], 1 / len(updates))
            answer = Verdict(answer, equal, attributes=False)
        if getattr(answer.delta, "shape", None) != updates.shape[1:]:
            raise UserError(f"aggregator: {self.name} must return a vector as long as an update")
        return replace(answer, delta=answer.delta.to(updates))

    def judge(self, updates: Tensor, context: Context) -> Verdict:
        """Return the verdict of `combine`, after any mixing. The round loop calls this."""
        if self.bucket_size == 1:
            return self._mixed_verdict(updates, context)
        buckets, context = _in_buckets(context, self.bucket_size)
        return self._mixed_verdict(buckets.to(updates) @ updates, context).through(buckets)

    def _mixed_verdict(self, updates: Tensor, context: Context) -> Verdict:
        if not self.nnm:
            return self._verdict(updates, context)
        mixing = mixing_matrix(updates, max(1, len(updates) - context.f))
        return self._verdict(mixing @ updates, context).through(mixing)

    def settle(self, weights: Tensor, round: int, rounds: int, key: Key) -> Tensor:
        """Return the global weights to keep after the server's step. `round` counts from 0."""
        return weights

    def voters(self, server: Server) -> Iterator[Tensor]:
        """Yield the weights of any models whose majority vote predicts for the global model."""
        return iter(())

    def proxy_dataset(self) -> Dataset | None:
        """Return the other dataset that the server holds samples of, if there is one."""
        return None

    def expects_attackers(self) -> bool:
        """Return whether it must be told how many attackers there are."""
        return self.nnm

    def check(self, spec: Spec) -> list[str]:
        heard = spec.devices.heard(spec.cohort_size)
        notes = self.check_round(heard, share_of(spec.attack.ratio, heard))
        if (part := spec.method.ensemble) and part.divides and self.full_name != "mean":
            notes.append(f"{self.title} sees each of {part.title}'s clusters alone, however small.")
        return notes

    def check_round(self, n: int, f: int) -> list[str]:
        """Do what `check` does, for a round of n updates of which f are hostile."""
        if self.bucket_size > 1 and self.tracks_clients:
            raise NotApplicableError(
                f"aggregator: {self.name} follows each client over the rounds, but bucketing mixes "
                "the clients' updates; turn bucketing off, or use another rule"
            )
        return self.check_cohort(math.ceil(n / self.bucket_size), f)

    def check_cohort(self, n: int, f: int) -> list[str]:
        """Do the same for the n rows that `combine` gets, which may be buckets."""
        return []


def _in_buckets(context: Context, size: int) -> tuple[Tensor, Context]:
    """Return a (buckets, n) matrix that averages random buckets, and the buckets' context."""
    places = stream(*context.key, "buckets").permutation(len(context.weights)) // size
    members = torch.nn.functional.one_hot(torch.from_numpy(places)).T.to(context.weights)
    means, statistics = members / members.sum(1, keepdim=True), context.statistics
    if statistics:
        statistics = (means.to(statistics[0]) @ torch.stack(list(statistics))).unbind()
    weights, clients = members @ context.weights, range(len(members))
    return means, replace(context, weights=weights, clients=clients, statistics=statistics)


@dataclass(frozen=True)
class CountingAggregator(Aggregator):
    """A rule that is told f, the number of attackers."""

    f: Natural | None = None  # the true number in each cohort unless given

    def most_attackers(self, n: int) -> int:
        """Return the largest f for which the rule can be computed, or a negative number."""
        raise NotImplementedError

    def caveat(self, n: int, f: int) -> str | None:
        """Return a footnote if the rule can be computed here but has no guarantee."""
        return None

    def judge(self, updates: Tensor, context: Context) -> Verdict:
        return super().judge(updates, context if self.f is None else replace(context, f=self.f))

    def tolerated(self, updates: Tensor, context: Context) -> int:
        """Return f, lowered if this round has more attackers than the rule can handle."""
        return max(0, min(context.f, self.most_attackers(len(updates))))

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
