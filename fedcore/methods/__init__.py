"""Federated methods. Importing a part's module registers it."""

from fedcore.methods import (  # noqa: F401
    baselines,
    calibration,
    copa,
    ditto,
    ensembles,
    fairness,
    fedavg,
    fedbn,
    feddc,
    feddyn,
    fednova,
    fedntd,
    fedopt,
    fedprox,
    finetuning,
    kd3a,
    moon,
    pfedme,
    prototypes,
    scaffold,
)
from fedcore.methods.method import Method
from fedcore.methods.part import Ensemble, Part, Stage

__all__ = ["Ensemble", "Method", "Part", "Stage"]
