"""Federated methods. Importing a part's module registers it."""

from fedcore.methods import fedavg, fedprox, scaffold  # noqa: F401
from fedcore.methods.method import Method
from fedcore.methods.part import Part, Stage

__all__ = ["Method", "Part", "Stage"]
