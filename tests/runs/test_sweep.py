"""Random combinations of everything end in a result or a refusal, and never in a crash."""

import math
import random

import pytest

import fedcore
from fedcore import UserError
from fedcore.core.spec import KINDS
from tests.helpers import BRIEFLY, METHODS, NORMALISED


def drawn_spec(seed):
    draws = random.Random(seed)

    def sometimes(share, options, otherwise=None):
        return draws.choice(options) if draws.random() < share else otherwise

    def component(names):
        name = draws.choice(sorted(names))
        return {"name": name, **BRIEFLY.get(name, {})}

    def of_kind(kind, share):
        built_in = [name for name, each in KINDS[kind].registered().items() if each.is_built_in()]
        return sometimes(share, [component(built_in)])

    parts = [component(METHODS) for _ in range(sometimes(0.25, [2], 1))]
    spec = {
        "dataset": "optdigits",
        "protocol": sometimes(0.7, ["pfl"], "atr"),
        "model": sometimes(0.3, ["linear", NORMALISED, NORMALISED], {"name": "mlp", "hidden": [8]}),
        "partition": {
            "clients": draws.choice([8, 20]),
            "beta": draws.choice([0.2, 2]),
            "min_size": 1,
        },
        "method": parts,
        "aggregator": of_kind("aggregator", 0.7),
        "attack": of_kind("attack", 0.8),
        "privacy": of_kind("privacy", 0.4),
        "compression": of_kind("compression", 0.4),
        "devices": of_kind("devices", 0.2),
        "train": {
            "rounds": 3,
            "steps": 2,
            "batch_size": 4,
            "sample_rate": draws.choice([0.4, 1, 1]),
            "sampler": sometimes(0.2, ["poisson"], "uniform"),
            "drop_last": draws.random() < 0.3,
            "optimizer": sometimes(0.1, ["adam"], "sgd"),
            "eval_samples": 50,
        },
    }
    if spec["aggregator"]:
        spec["aggregator"] |= sometimes(0.3, [{"nnm": True}, {"bucketing": 2}], {})
    if spec["attack"]:
        spec["attack"] |= sometimes(0.3, [{"start": 2}, {"stop": 1}], {})
    return {key: value for key, value in spec.items() if value}


@pytest.mark.slow
@pytest.mark.parametrize(
    "first", [0, *(pytest.param(k, marks=pytest.mark.long) for k in range(50, 300, 50))]
)
def test_random_combinations_give_a_result_or_a_refusal(first):
    results = []
    for seed in range(first, first + 50):
        print(spec := drawn_spec(seed))
        try:
            results.append(fedcore.run(spec, threads=1))
        except UserError as error:
            assert ":" in str(error)  # it names the key to change
    assert len(results) >= 20
    assert all(math.isfinite(value) for each in results for value in each.metrics.values())
