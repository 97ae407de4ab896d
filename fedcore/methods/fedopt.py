"""FedOpt, which gives the server an optimiser: FedAvgM, FedAdam and FedYogi."""

from dataclasses import dataclass, replace
from typing import Literal

from fedcore.core.part import Part, Stage
from fedcore.core.state import Server, Step
from fedcore.util.options import Positive, ProperShare


@dataclass(frozen=True)
class FedOpt(Part):
    """The server treats the aggregate update d as a negative gradient (Reddi et al., ICLR 2021).

    SGD sets m = momentum * m + d and steps by server_lr * m. Adam and Yogi step by
    server_lr * m / (sqrt(v) + tau), with no bias correction, where

        both: m = beta1 * m + (1 - beta1) * d
        Adam: v += (1 - beta2) * (d^2 - v)
        Yogi: v += (1 - beta2) * d^2 * sign(d^2 - v)
    """

    name, title = "fedopt", "FedOpt"
    stage = Stage.SERVER

    optimizer: Literal["sgd", "adam", "yogi"] = "sgd"
    server_lr: Positive | None = None  # unless given, 0.5 for SGD and 0.01 for the others
    momentum: ProperShare = 0.0  # of SGD; the others have beta1
    beta1: ProperShare = 0.9
    beta2: ProperShare = 0.99
    tau: Positive = 1e-3

    def merge(self, step: Step, server: Server) -> Step:
        first = server.memory.get("first moment", 0)
        if self.optimizer == "sgd":
            first = self.momentum * first + step.delta
            moved = replace(step, delta=(self.server_lr or 0.5) * first)
            return moved.remembering({"first moment": first})
        first = self.beta1 * first + (1 - self.beta1) * step.delta
        second, square = server.memory.get("second moment", 0), step.delta.square()
        change = square - second if self.optimizer == "adam" else square * (square - second).sign()
        second = second + (1 - self.beta2) * change
        moved = replace(step, delta=(self.server_lr or 0.01) * first / (second.sqrt() + self.tau))
        return moved.remembering({"first moment": first, "second moment": second})
