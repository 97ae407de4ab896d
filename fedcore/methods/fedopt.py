"""FedOpt, which gives the server an optimiser: FedAvgM, FedAdam, FedYogi and FedAdagrad."""

from dataclasses import dataclass, replace
from typing import Literal

from fedcore.core.part import Part, Stage
from fedcore.core.spec import Spec
from fedcore.core.state import Server, Step
from fedcore.util.errors import NotApplicableError
from fedcore.util.options import Positive, ProperShare


@dataclass(frozen=True)
class FedOpt(Part):
    """The server treats the aggregate update d as a negative gradient (Reddi et al., ICLR 2021).

    SGD sets m = momentum * m + d and steps by server_lr * m. Adam and Yogi step by
    server_lr * m / (sqrt(v) + tau), with no bias correction, where

        both: m = beta1 * m + (1 - beta1) * d
        Adam: v += (1 - beta2) * (d^2 - v)
        Yogi: v += (1 - beta2) * d^2 * sign(d^2 - v)

    Adagrad has no momentum: m = d, and v += d^2.
    """

    name, title = "fedopt", "FedOpt"
    stage = Stage.SERVER

    optimizer: Literal["sgd", "adam", "yogi", "adagrad"] = "sgd"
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
        second, square = server.memory.get("second moment", 0), step.delta.square()
        if self.optimizer == "adagrad":
            first, second = step.delta, second + square
        else:
            gap = square - second
            first = self.beta1 * first + (1 - self.beta1) * step.delta
            change = gap if self.optimizer == "adam" else square * gap.sign()
            second = second + (1 - self.beta2) * change
        moved = replace(step, delta=(self.server_lr or 0.01) * first / (second.sqrt() + self.tau))
        return moved.remembering({"first moment": first, "second moment": second})


@dataclass(frozen=True)
class _NamedFedOpt(FedOpt):
    def check(self, spec: Spec) -> list[str]:
        for other in spec.method.parts:
            if other is not self and isinstance(other, FedOpt):
                raise NotApplicableError(
                    f"method: {self.name} and {other.name} both optimise on the server; use only "
                    "one of them"
                )
        return super().check(spec)


@dataclass(frozen=True)
class FedAdam(_NamedFedOpt):
    """FedOpt with Adam on the server."""

    name, title = "fedadam", "FedAdam"

    optimizer: Literal["adam"] = "adam"


@dataclass(frozen=True)
class FedYogi(_NamedFedOpt):
    """FedOpt with Yogi on the server."""

    name, title = "fedyogi", "FedYogi"

    optimizer: Literal["yogi"] = "yogi"


@dataclass(frozen=True)
class FedAdagrad(_NamedFedOpt):
    """FedOpt with Adagrad on the server."""

    name, title = "fedadagrad", "FedAdagrad"

    optimizer: Literal["adagrad"] = "adagrad"
