"""Training on real USPS."""

import pytest

import fedcore

pytestmark = pytest.mark.slow


@pytest.fixture
def metrics(real_data):
    real_data("usps")
    return lambda **spec: fedcore.run({"dataset": "usps", **spec}, threads=2).metrics


def test_the_published_protocol_reproduces_atr_benchs_fedprox(metrics):
    assert metrics(method="fedprox")["accuracy"] == pytest.approx(96.70, abs=1)


def test_attacks_work_and_defences_help(metrics):
    short, noise = {"rounds": 25, "epochs": 2}, {"name": "random-noise", "ratio": 0.4}
    clean = metrics(train=short)["accuracy"]
    assert clean > 85
    assert metrics(train=short, attack=noise)["accuracy"] < clean - 30
    assert metrics(train=short, attack=noise, aggregator="rfa")["accuracy"] > clean - 10
