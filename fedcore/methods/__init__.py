"""Layer 3: the parts of methods.

Importing a module registers the components in it.
"""

from fedcore.methods import (  # noqa: F401
    baselines,
    calibration,
    copa,
    ditto,
    ensembles,
    fairness,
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
