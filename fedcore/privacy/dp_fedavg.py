"""DP-FedAvg, which hides whether a client took part, from everyone but the server."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.part import Ensemble, Part
from fedcore.core.privacy import Received
from fedcore.core.spec import Spec
from fedcore.core.state import Server, Step, Update
from fedcore.privacy.accounting import Releases
from fedcore.privacy.gaussian import GaussianMechanism
from fedcore.util.geometry import clipping_factors, norms
from fedcore.util.options import Positive, Share
from fedcore.util.randomness import normal_like, stream

if TYPE_CHECKING:
    from torch import Tensor

# These have hooks on the server, but use nothing of the clients' except the noisy aggregate.
_POST_PROCESSING = {"fedopt", "fedadam", "fedyogi", "fedadagrad", "pfedme", "fedrod", "ffa-lora"}
_SERVER_HOOKS = ("start", "survey", "merge", "conclude")


@dataclass(frozen=True)
class DpFedAvg(GaussianMechanism):
    """The aggregate is (the sum of the clipped updates + noise) / the expected size of a cohort.

    This is McMahan et al., ICLR 2018. If `adaptive`, each client also says whether its update was
    within C, and C follows the `quantile` of the norms (Andrew et al., NeurIPS 2021).
    """

    name, title = "dp-fedavg", "DP-FedAvg"
    usual_sampler = "poisson"

    adaptive: bool = False  # C then starts at 0.1, unless `clip` is given
    quantile: Share = 0.5
    clip_lr: Positive = 0.2

    def why_void(self, spec: Spec) -> str | None:
        if spec.aggregator.full_name != "mean":
            return f"{spec.aggregator.full_title} is no plain sum"
        if spec.devices.name != "equal":
            return "the devices' speeds decide who is heard"
        if spec.train.sampler.name not in ("uniform", "poisson"):
            return f"the sampler {spec.train.sampler.name} has no analysis"
        if spec.attack.tampers():
            return "the attackers' updates may depend on the honest ones"
        if part := _uncovered_part(spec):
            return f"{part.title}'s server uses more than the noisy aggregate"
        return None

    def releases(self, server: Server, is_planned: bool) -> list[Releases]:
        spec = server.federation.spec
        rounds, clients = spec.train.rounds if is_planned else server.round, spec.participants
        if spec.train.sampler.name == "poisson":
            return [Releases(spec.train.sample_rate, rounds)]
        return [Releases(spec.cohort_size / clients, rounds, clients)]

    def start(self, server: Server) -> Server:
        bound = self.clip or (0.1 if self.adaptive else 1.0)
        return super().start(server).remembering({"clip": server.weights.new_tensor(bound)})

    def added_bytes(self) -> int:
        return 1 if self.adaptive else 0  # for the one bit

    def received(self, updates: list[Update], deltas: Tensor, server: Server) -> Received:
        lengths, bound = norms(deltas), float(server.memory["clip"])
        votes = (lengths <= bound).float() - 0.5
        pairs = zip(updates, votes, strict=True)
        equal = [replace(update, weight=1).sending({"within clip": vote}) for update, vote in pairs]
        return equal, deltas * clipping_factors(lengths, bound).to(deltas)[:, None]

    def steps_without_updates(self, spec: Spec) -> bool:
        return not _uncovered_part(spec)

    def broadcast(self, step: Step, server: Server) -> Step:
        spec, bound = server.federation.spec, float(server.memory["clip"])
        multiplier = float(server.memory["noise multiplier"])
        expected = self.releases(server, is_planned=True)[0].rate * spec.participants
        if self.adaptive:
            of_votes, multiplier = split_noise(multiplier, expected)
            error = of_votes * stream(*server.key("clip noise")).standard_normal()
            within = 0.5 + (float(step.side.get("within clip", 0)) + error) / expected
            step = step.remembering({"clip": server.memory["clip"] * self.clip_factor(within)})
        # Another rule's result is no mean of the cohort, so it keeps its length.
        scale = step.clients / expected if spec.aggregator.full_name == "mean" else 1
        noise = normal_like(step.delta, server.key("noise")) * (multiplier * bound / expected)
        return replace(step, delta=step.delta * scale + noise)

    def clip_factor(self, within: float) -> float:
        """Return what C is multiplied by, given the share of updates that lay within it."""
        return math.exp(-self.clip_lr * (min(1, max(0, within)) - self.quantile))


def split_noise(multiplier: float, expected: float) -> tuple[float, float]:
    """Return the votes' deviation and the updates' multiplier, which together cost `multiplier`."""
    of_votes = max(expected / 20, multiplier)
    return of_votes, multiplier / math.sqrt(1 - (multiplier / (2 * of_votes)) ** 2)


def _uncovered_part(spec: Spec) -> Part | None:
    for part in spec.method.parts:
        has_hook = any(
            getattr(type(part), hook) is not getattr(Part, hook) for hook in _SERVER_HOOKS
        )
        is_known = part.is_built_in() and part.name in _POST_PROCESSING
        if (has_hook or isinstance(part, Ensemble)) and not is_known:
            return part
    return None
