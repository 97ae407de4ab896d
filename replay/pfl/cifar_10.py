"""CIFAR-10 as pFL-Bench's stored settings prepare it."""

from dataclasses import dataclass

from fedcore.plugin import Cifar10


@dataclass(frozen=True)
class PflCifar10(Cifar10):
    """All three channels are normalised with MNIST's mean and deviation."""

    name, title = "pfl-cifar-10", "CIFAR-10"
    replays = "pFL-Bench"
    mean, std = (0.1307,) * 3, (0.3081,) * 3
