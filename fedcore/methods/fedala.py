"""FedALA, in which a client learns how much of the global model's top layers to take."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.job import Fit, Job
from fedcore.core.local_step import LocalStep, StepRule
from fedcore.core.part import HEAD, LOCAL_STEP, SCORED_MODEL, Part
from fedcore.core.state import Client, Held, Server, Update
from fedcore.methods.finetuning import tuned
from fedcore.util.lazy import torch
from fedcore.util.options import Count, NonNegative, PositiveShare
from fedcore.util.randomness import stream

if TYPE_CHECKING:
    from torch import Tensor

# The first adaptation ends when the final losses of some passes in a row vary by little.
_STEADY_PASSES, _STEADY_DEVIATION, _MOST_PASSES = 10, 0.1, 100


@dataclass(frozen=True)
class FedAla(Part):
    """A client starts from m = θ + W ⊙ (w - θ) in the top `layers` (Zhang et al., AAAI 2023).

    θ is its own last model. It first learns the shares W, between 0 and 1, by gradient steps of
    size `lr` on a `share` of its samples: until the loss settles on its second visit, and for one
    pass on later ones. It is scored with m.
    """

    name, title = "fedala", "FedALA"
    claims = (HEAD, LOCAL_STEP, SCORED_MODEL)
    personal = shapes_features = True

    layers: Count = 1
    share: PositiveShare = 0.8
    lr: NonNegative = 1.0

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if "top layers" not in client.memory:
            return job
        return replace(job, first=self._adaptation(Held(client, server)))

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        top = self._top(server)
        update = update.keeping({"top layers": fit.weights[top]})
        return (
            update.keeping({"top shares": fit.first.state["shares"][top]}) if fit.first else update
        )

    def personalise(self, held: list[Held]) -> list[Held]:
        known = [each for each in held if "top layers" in each.client.memory]
        adapted = tuned(known, list(map(self._adaptation, known))) if known else []
        by_id = {each.client.id: each for each in adapted}
        return [by_id.get(each.client.id, each) for each in held]

    def _top(self, server: Server) -> Tensor:
        network = server.federation.trainer.network
        trained = [
            layer
            for layer in network.modules()
            if any(each.requires_grad for each in layer.parameters(recurse=False))
        ]
        return network.mask_of(trained[-self.layers :])

    def _adaptation(self, held: Held) -> Job:
        """Return the job that learns W, and ends with the weights m."""
        (client, server), top = held, self._top(held.server)
        received, count = server.weights, len(client.samples)
        gap = received - received.masked_scatter(top, client.memory["top layers"])
        shares, is_first = torch.ones_like(gap), "top shares" not in client.memory
        if not is_first:
            shares.masked_scatter_(top, client.memory["top shares"])
        order = stream(*server.key(client.id, "subset")).permutation(count)
        samples = client.samples.subset(order[: math.ceil(self.share * count)])
        job = server.job(samples, client.id, "adapt")
        job = job.trained_with(epochs=1, steps=None, drop_last=False).stepping_by(
            StepRule(self._step), received=received, gap=gap, shares=shares, loss=gap.new_zeros(())
        )
        return replace(job, then=partial(_another_pass, ()) if is_first else None)

    def _step(self, step: LocalStep) -> None:
        received, gap, shares = (step.state[name] for name in ("received", "gap", "shares"))
        probe = step.probe(received - (1 - shares) * gap, is_main=False)
        shares.addcmul_(probe.gradient, gap, value=-self.lr).clamp_(0, 1)
        step.state["loss"].copy_(probe.losses)
        step.move_to(received - (1 - shares) * gap)


def _another_pass(earlier: tuple[float, ...], fit: Fit) -> Job | None:
    losses = (*earlier, float(fit.state["loss"]))
    if len(losses) == _MOST_PASSES or not math.isfinite(losses[-1]):
        return None
    if len(losses) >= _STEADY_PASSES and np.std(losses[-_STEADY_PASSES:]) < _STEADY_DEVIATION:
        return None
    return replace(fit.job, state=fit.state, then=partial(_another_pass, losses))
