"""The benchmark compares like with like. Nothing here is timed."""

import pytest

from benchmarks import launch
from benchmarks.workloads import WORKLOADS, load
from tests.project import ROOT


@pytest.mark.slow
@pytest.mark.long
def test_the_plain_loop_learns_as_fedcore_does(real_data, monkeypatch):
    real_data("fashion-mnist")
    monkeypatch.chdir(ROOT)
    ours, plain = launch.fedcore(WORKLOADS["B"]), launch.plain_loop("B", 1, "cpu")
    assert len(ours.rounds) == len(plain.rounds)
    assert ours.accuracy == pytest.approx(plain.accuracy, abs=1.5)


@pytest.mark.slow
def test_the_peers_train_the_same_network(real_data):
    real_data("fashion-mnist")
    assert sum(tensor.numel() for tensor in load("A", "cpu").network.parameters()) == 92_626
