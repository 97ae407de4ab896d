from dataclasses import dataclass, replace
from typing import Literal

from fedcore.core.part import Part, Stage
from fedcore.core.state import Server, Step
from fedcore.util.options import Positive, ProperShare


@dataclass(frozen=True)
class FedOpt(Part):
    """The server hands the aggregate to an optimiser of its own (Reddi et al., ICLR 2021)."""

    name, title = "fedopt", "FedOpt"
    stage = Stage.SERVER

    optimizer: Literal["sgd", "adam", "yogi"] = "sgd"
    server_lr: Positive | None = None  # unless given, 0.5 for SGD and 0.01 for the others
    momentum: ProperShare = 0.0  # of SGD; the others have beta1
    beta1: ProperShare = 0.9
    beta2: ProperShare = 0.99
    tau: Positive = 1e-3

    def merge(self, step: Step, server: Server) -> Step:
        first, second = (server.memory.get(name, 0) for name in ("first moment", "second moment"))
        if self.optimizer == "sgd":
            velocity = self.momentum * first + step.delta
            moved = replace(step, delta=(self.server_lr or 0.5) * velocity)
            return moved.remembering({"first moment": velocity})
        mean, square = self.beta1 * first + (1 - self.beta1) * step.delta, step.delta.square()
        towards = square - second if self.optimizer == "adam" else square * (square - second).sign()
        spread = second + (1 - self.beta2) * towards
        moved = replace(step, delta=(self.server_lr or 0.01) * mean / (spread.sqrt() + self.tau))
        return moved.remembering({"first moment": mean, "second moment": spread})
