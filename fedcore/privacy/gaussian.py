"""What DP-FedAvg and DP-SGD share: their options, and when they report an ε."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from fedcore.core.privacy import Privacy
from fedcore.core.spec import Spec
from fedcore.core.state import Server
from fedcore.privacy.accounting import Releases, accountant_library, largest_epsilon, multiplier_for
from fedcore.util.errors import UserError
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Positive


@dataclass(frozen=True)
class GaussianMechanism(Privacy):
    """Clips each member's contribution to the norm C, and adds N(0, (z * C)²) to their sum."""

    clip: Positive | None = None  # C, which is 1 unless given
    noise_multiplier: NonNegative | None = None  # z, which is 1 unless it or `epsilon` is given
    epsilon: Positive | None = None  # the budget for all rounds, from which z is then found
    delta: Annotated[Positive, Field(lt=1)] = 1e-5

    @property
    def plans_by_rounds(self) -> bool:
        return self.epsilon is not None or super().plans_by_rounds

    def releases(self, server: Server, is_planned: bool) -> list[Releases]:
        """Return what each kind of member has been exposed to, or at most will be."""
        raise NotImplementedError

    def why_void(self, spec: Spec) -> str | None:
        """Return what keeps the analysis from covering this run, if anything does."""
        raise NotImplementedError

    def check(self, spec: Spec) -> list[str]:
        if self.epsilon and self.noise_multiplier is not None:
            raise UserError(
                "privacy.epsilon: `epsilon` and `noise_multiplier` both set the amount of noise; "
                "give one of the two"
            )
        return []

    def start(self, server: Server) -> Server:
        accountant_library()  # its absence should show before the training, not after
        multiplier = 1.0 if self.noise_multiplier is None else self.noise_multiplier
        if self.epsilon:
            planned = self.releases(server, is_planned=True)
            multiplier = multiplier_for(self.epsilon, planned, self.delta)
        stored = server.weights.new_tensor(multiplier, dtype=torch.float64)
        return server.remembering({"noise multiplier": stored})

    def spent(self, server: Server) -> dict[str, float]:
        multiplier = float(server.memory["noise multiplier"])
        metrics = {"noise-multiplier": multiplier}
        if not self._why_no_epsilon(server):
            played = self.releases(server, is_planned=False)
            metrics["epsilon"] = largest_epsilon(multiplier, played, self.delta)
        return metrics

    def warnings(self, server: Server) -> list[str]:
        if reason := self._why_no_epsilon(server):
            return [f"{self.title} gives no ε here, because {reason}."]
        return []

    def _why_no_epsilon(self, server: Server) -> str | None:
        private = server.federation.private
        if self.noise_multiplier == 0:
            return "it adds no noise"
        is_ever_shared = any(part.shared_rounds() for part in server.federation.spec.method.parts)
        if len(server.statistics) > (
            len(private.statistics) if private and not is_ever_shared else 0
        ):
            return "BatchNorm's statistics travel without noise"
        return self.why_void(server.federation.spec)
