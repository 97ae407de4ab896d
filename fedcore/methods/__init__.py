"""Federated methods. Importing a part's module registers it."""

from fedcore.methods import (  # noqa: F401
    calibration,
    copa,
    fairness,
    fedavg,
    feddc,
    feddyn,
    fednova,
    fedntd,
    fedopt,
    fedprox,
    kd3a,
    moon,
    prototypes,
    scaffold,
)
from fedcore.methods.method import Method
from fedcore.methods.part import Part, Stage

__all__ = ["Method", "Part", "Stage"]
