"""NbAFL, a mechanism for differential privacy that adds noise before the aggregation."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from fedcore.core.job import Job
from fedcore.core.privacy import Privacy
from fedcore.core.spec import Spec
from fedcore.core.state import Server, Step, Update
from fedcore.util.options import Count, NonNegative, Positive
from fedcore.util.randomness import normal_like

if TYPE_CHECKING:
    from torch import Tensor

_CLAMP = 0.1  # pFL-Bench's bound on each weight
_DELTA = 0.01  # of the original form

# The analysis covers these parts: they send only one model, weighted by the client's size.
_COVERED_PARTS = {
    *("fedavg", "fedprox", "fedopt", "moon", "fedrs", "fedlc", "fedntd"),
    *("fedbn", "ditto", "pfedme", "ft"),
}


@dataclass(frozen=True)
class NbAfl(Privacy):
    """Bounds the weights, and adds Gaussian noise to uploads and broadcasts.

    The default form is pFL-Bench's, in which the server clamps each weight. In the original form
    (Wei et al., TIFS 2020), each client clips the norm of its model, which the analysis needs.
    """

    name, title = "nbafl", "NbAFL"
    plans_by_rounds = True
    version = 2
    version_notes: ClassVar[Mapping[int, str]] = {
        2: "its default is now pFL-Bench's form, in which the server clamps each weight"
    }
    previous_options: ClassVar[Mapping[str, Any]] = {"original": True}

    epsilon: Positive = 20.0
    # Unless given, 0.01 in the original form, and in pFL-Bench's the value that makes c = 1.
    delta: Annotated[Positive, Field(lt=1)] | None = None
    # C. Unless given, the initial shared weights' norm in the original form, and else 0.1.
    clip: Positive | None = None
    exposures: Count | None = None  # L: the uploads that an observer may see; 1 unless given
    mu: NonNegative = 0.1  # of its proximal term
    original: bool = False

    @property
    def is_original(self) -> bool:
        """Whether this is the original form.

        Giving `exposures` implies it, because every spec stored by version 1 has that option.
        """
        return self.original or self.exposures is not None

    @property
    def c(self) -> float:
        """The Gaussian mechanism's constant, sqrt(2 * ln(1.25 / delta))."""
        if self.delta is None and not self.is_original:
            return 1.0
        return math.sqrt(2 * math.log(1.25 / (self.delta or _DELTA)))

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        if self.is_original and self.version == 2:  # same numbers as version 1, so same name
            identity.pop("original", None)
            return {"delta": _DELTA, "exposures": 1} | identity | {"version": 1}
        return identity

    def upload_deviation(self, server: Server, client: int) -> float:
        """Return the standard deviation of the noise on each weight that this client sends.

        It is 2 * c * L * C / (smallest client's size * epsilon) in the original form, and
        c * rounds * C / (this client's size * epsilon) in pFL-Bench's.
        """
        clip, smallest = server.memory["sensitivity"].tolist()
        if self.is_original:
            return 2 * self.c * (self.exposures or 1) * clip / (smallest * self.epsilon)
        rounds, size = server.federation.spec.train.rounds, len(server.federation.clients[client])
        return self.c * rounds * clip / (size * self.epsilon)

    def broadcast_deviation(self, server: Server, averaged: int) -> float:
        """Return the standard deviation of the noise that the server adds to each weight.

        It is 2 * c * C * sqrt(rounds^2 - L^2 * N) / (smallest client's size * N * epsilon), or 0 if
        the root has no value. In the original form, N is the number of updates `averaged`. In
        pFL-Bench's, N counts all clients and L is the size of the cohort.
        """
        clip, smallest = server.memory["sensitivity"].tolist()
        spec = server.federation.spec
        if self.is_original:
            exposures, clients = self.exposures or 1, averaged
        else:
            exposures, clients = spec.cohort_size, len(server.federation.everyone)
        uncovered = max(0, spec.train.rounds**2 - exposures**2 * clients)
        return 2 * self.c * clip * math.sqrt(uncovered) / (smallest * clients * self.epsilon)

    def start(self, server: Server) -> Server:
        if self.is_original:
            clip = self.clip or float(_shared_only(server.weights, server).norm())
        else:
            clip, private = self.clip or _CLAMP, server.federation.private
            clamped = replace(server, weights=server.weights.clamp(-clip, clip))
            server = private.untouched(clamped, server) if private else clamped
        smallest = min(map(len, server.federation.clients))
        return server.remembering({"sensitivity": server.weights.new_tensor([clip, smallest])})

    def plan(self, job: Job, server: Server) -> Job:
        return job.pulled_to(server.weights, self.mu)

    def protect(self, update: Update, server: Server) -> Update:
        model = self._noiseless_upload(server.weights + update.delta, server)
        noise = normal_like(model, server.key(update.client, "privacy"))
        model = model.add(noise, alpha=self.upload_deviation(server, update.client))
        return replace(update, delta=model - server.weights)

    def broadcast(self, step: Step, server: Server) -> Step:
        delta = step.delta
        if not self.is_original:
            clip = self.clip or _CLAMP
            delta = (server.weights + delta).clamp(-clip, clip) - server.weights
        noise = normal_like(delta, server.key("privacy"))
        return replace(step, delta=delta + self.broadcast_deviation(server, step.clients) * noise)

    def _noiseless_upload(self, weights: Tensor, server: Server) -> Tensor:
        """Return a client's shared weights, clipped to the norm C in the original form."""
        model = _shared_only(weights, server)
        if not self.is_original:
            return model
        clip, _ = server.memory["sensitivity"].tolist()
        return model / (model.norm() / clip).clamp(min=1)

    def noise_per_round(self, server: Server) -> float:
        """Return the standard deviation of all the noise that a round adds to a global weight."""
        federation = server.federation
        cohort = federation.spec.devices.heard(federation.spec.cohort_size)
        squares = (
            (len(samples) / federation.mean_size * self.upload_deviation(server, client)) ** 2
            for client, samples in enumerate(federation.clients)
        )
        return math.sqrt(fmean(squares) / cohort + self.broadcast_deviation(server, cohort) ** 2)

    def warnings(self, server: Server) -> list[str]:
        private = server.federation.private
        shared = len(server.weights) - (len(private.weights) if private else 0)
        weights_norm = float(self._noiseless_upload(server.weights, server).norm())
        if self.noise_per_round(server) * math.sqrt(shared) <= weights_norm:
            return []
        return [
            "NbAFL's noise drowns the weights: a round adds more than their initial size. "
            "Raise `privacy.epsilon` for less noise."
        ]

    def check(self, spec: Spec) -> list[str]:
        if not self.is_original:
            return [
                "No ε holds: in pFL-Bench's form of NbAFL the clients do not clip their models, "
                "so the noise is no privacy guarantee."
            ]
        gap = _not_covered(spec)
        return [f"No ε holds, as NbAFL does not cover {gap}."] if gap else []

    def guarantee(self, spec: Spec) -> dict[str, float]:
        if not self.is_original or _not_covered(spec):
            return {}
        return {"epsilon": self.epsilon, "delta": self.delta or _DELTA}


def _shared_only(weights: Tensor, server: Server) -> Tensor:
    """Return the weights with zeros in place of the private ones."""
    private = server.federation.private
    return weights.index_fill(0, private.weights, 0) if private else weights


def _not_covered(spec: Spec) -> str | None:
    """Name what the privacy analysis does not cover in this run, or return None."""
    for part in spec.method.parts:
        if part.name not in _COVERED_PARTS:
            return f"what {part.title} sends"
    if spec.model.trained_normalisation == "batch" and not spec.keeps_layers:
        return "BatchNorm's running statistics, which travel without noise"
    if spec.aggregator.full_name != "mean":
        return "any rule but the mean"
    return "attackers who leave out their noise" if spec.attack.tampers() else None
