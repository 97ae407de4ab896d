"""Layer 3: the parts that federated methods are made of.

Importing a module registers the components in it. In the formulas, w is the global model, w_k is
client k's model, delta_k = w_k - w is its update, and p_k is its share of the samples.
"""

from fedcore.methods import (  # noqa: F401
    baselines,
    calibration,
    copa,
    distillation,
    ditto,
    ensembles,
    fairness,
    fedala,
    fedbn,
    feddc,
    feddecorr,
    feddyn,
    fedexp,
    fednova,
    fedntd,
    fedopt,
    fedprox,
    fedrod,
    finetuning,
    heads,
    kd3a,
    look_ahead,
    lora,
    moon,
    pfedme,
    prototypes,
    scaffold,
)
