"""FedExP, which lengthens the server's step when the clients disagree."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.part import Part, Stage
from fedcore.core.state import Server, Step, Vectors
from fedcore.util.options import NonNegative

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class FedExp(Part):
    """Multiplies the aggregate d by max(1, sum(p_k * ||delta_k||²) / (2 * (||d||² + epsilon))).

    The mean of the last two global models is scored (Jhunjhunwala et al., ICLR 2023).
    """

    name, title = "fedexp", "FedExP"
    stage, gathers = Stage.SERVER, True

    epsilon: NonNegative = 1e-3

    def merge(self, step: Step, server: Server) -> Step:
        total = sum(each.weight for each in step.updates)
        squares = sum(each.weight / total * _square(each.delta) for each in step.updates)
        below = 2 * (_square(step.delta) + self.epsilon)
        longer = replace(step, delta=step.delta * max(1, squares / below if below else 1))
        return longer.remembering({"previous weights": server.weights})

    def scored_weights(self, weights: Tensor, memory: Vectors) -> Tensor:
        return (weights + memory.get("previous weights", weights)) / 2


def _square(vector: Tensor) -> float:
    return float(vector.double().square().sum())
