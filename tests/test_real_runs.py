"""Training on real USPS."""

import pytest

import fedcore

pytestmark = pytest.mark.slow


@pytest.fixture
def run(real_data):
    real_data("usps")
    return lambda **spec: fedcore.run({"dataset": "usps", **spec}, threads=2)


def test_the_published_protocol_reproduces_atr_benchs_fedprox(run):
    assert run(method="fedprox").metrics["accuracy"] == pytest.approx(96.70, abs=1)


def test_noise_wrecks_the_mean_and_not_the_median(run):
    attack = {"name": "random-noise", "ratio": 0.4, "std": 1}
    spec = {"attack": attack, "train": {"rounds": 25, "epochs": 2}}
    assert run(**spec).metrics.get("accuracy", 0) < 30  # a diverged run has none
    assert run(**spec, aggregator="median").metrics["accuracy"] > 70
