import numpy as np
import pytest
import torch

import fedcore
from fedcore.methods import Part
from tests.helpers import played, quadratic, small, start

METHODS = sorted(Part.registered())


def weight(state, rounds=1):
    return played(state, rounds).server.weights.item()


def test_fedavg_weights_clients_by_size():
    assert weight(quadratic([[0], [4, 4, 4]], train={"lr": 1})) == 3


def test_one_full_batch_step_each_is_one_central_step():
    train = {"steps": 1, "batch_size": 2000}
    federated, central = (start(small(partition={"clients": k}, train=train)) for k in (10, 1))
    torch.testing.assert_close(played(federated).server.weights, played(central).server.weights)


def test_fedprox_holds_the_second_step_back():
    train = {"lr": 0.5, "steps": 2}
    assert weight(quadratic([[1]], train=train)) == 0.75
    assert weight(quadratic([[1]], train=train, method={"name": "fedprox", "mu": 1})) == 0.5


def test_fedprox_gradient_is_mu_times_the_offset():
    state = start(small(method="fedprox"))
    job = state.server.federation.spec.method.plan(state.client(0), state.server)
    moved = state.server.weights[:2] + torch.tensor([3, 4])
    assert (job.pull * moved + job.shift[:2]).tolist() == pytest.approx([0.03, 0.04])


def test_scaffold_after_one_step():
    state = played(quadratic([[3]], method="scaffold"))
    assert state.memories[0]["control"].item() == pytest.approx(-3)
    assert state.server.weights.item() == pytest.approx(0.075)


def test_scaffold_over_two_rounds_by_hand():
    # Round 1: clients end at 0 and 3, so w = 1.5, c_k = (0, -3) and c = -1.5. Round 2: the shifts
    # are -1.5 and 1.5, so the clients head for 1.5 and 2.5 and end at 1.5 and 2.25.
    method = {"name": "scaffold", "server_lr": 1}
    state = played(quadratic([[0], [4, 4]], method=method, train={"lr": 0.5, "steps": 2}), 2)
    assert state.server.weights.item() == pytest.approx(1.875)
    assert [state.memories[k]["control"].item() for k in (0, 1)] == pytest.approx([1.5, -2.25])


def test_scaffolds_first_round_is_uniform_fedavg():
    common = small(partition={"name": "iid", "clients": 7}, train={"momentum": 0})  # equal sizes
    scaffold = start(common | {"method": {"name": "scaffold", "server_lr": 1}})
    torch.testing.assert_close(
        played(scaffold).server.weights, played(start(common)).server.weights
    )


def test_scaffold_converges_with_momentum():
    train = {"steps": 20, "lr": 0.01, "momentum": 0.9}
    state = quadratic([[-1], [3]], method={"name": "scaffold", "server_lr": 1}, train=train)
    assert weight(state, 50) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    "changes", [{"train": {"sample_rate": 0.2}}, {"aggregator": "multi-krum"}], ids=str
)
def test_scaffolds_control_is_the_mean_of_all_clients_controls(changes):
    state = quadratic([[b] for b in range(1, 11)], method="scaffold", **changes)
    for _ in range(8):
        state = played(state)
        controls = [state.client(k).memory.get("control", torch.zeros(1)) for k in range(10)]
        torch.testing.assert_close(state.server.memory["control"], sum(controls) / 10)
    assert state.server.memory["control"].item() < -0.5


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(method):
    result = fedcore.run(small(method=method, train={"rounds": 20, "epochs": 2}))
    assert result.metrics["accuracy"] > 80


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"fedavg"}))
def test_no_method_is_fedavg_under_another_name(method):
    train = {"momentum": 0.5}
    ours, fedavg = (played(start(small(method=m, train=train)), 3) for m in (method, "fedavg"))
    assert (ours.server.weights - fedavg.server.weights).abs().max() > 1e-5


@pytest.mark.parametrize("method", [{"name": "fedprox", "mu": 0}], ids=str)
def test_a_zero_coefficient_gives_fedavg(method):
    assert fedcore.run(small(method=method)).weights_sha256 == fedcore.run(small()).weights_sha256


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_clients_smaller_than_a_batch_are_harmless(method, drop_last):
    partition = {"clients": 40, "beta": 0.1, "min_size": 1}
    train = {"drop_last": drop_last, "sample_rate": 0.1, "rounds": 10}
    result = fedcore.run(small(method=method, partition=partition, train=train))
    assert min(result.client_sizes) < 5
    assert result.status == "completed"
    assert not np.any([row["dropped"] for row in result.history])
    assert any("take no step" in note for note in result.provenance["warnings"]) == drop_last
