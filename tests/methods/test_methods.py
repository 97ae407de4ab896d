"""Worked values of the methods that change the optimisation."""

from dataclasses import dataclass, replace

import pytest
import torch

from fedcore.core.job import Score
from fedcore.core.part import Part
from fedcore.core.state import Step
from fedcore.methods.fairness import onto_simplex
from fedcore.methods.fednova import gradient_mass
from fedcore.runs.resolve import resolve
from fedcore.training.trainer import Trainer
from tests.helpers import played, quadratic, small, start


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


@pytest.mark.parametrize(("steps", "mass"), [(1, 1), (2, 2.9), (3, 5.61)])
def test_fednovas_normaliser(steps, mass):
    state = quadratic([[0]], train={"steps": steps, "momentum": 0.9})
    assert gradient_mass(state.server.job(state.client(0).samples)) == pytest.approx(mass)


def test_fednovas_normaliser_under_a_proximal_term():
    job = quadratic([[0]], train={"steps": 3}).server.job(quadratic([[0]]).client(0).samples)
    assert gradient_mass(replace(job, pull=2)) == pytest.approx((1 - 0.8**3) / 0.2)


@dataclass(frozen=True)
class Uneven(Part):
    """Client k takes `steps[k]` steps."""

    steps: tuple[int, ...] = ()

    def plan(self, job, client, server):
        return replace(job, train=replace(job.train, steps=self.steps[client.id]))


def test_fednova_by_hand():
    # At rate 1 each client lands on its target at once, so the updates are 1 and 2.
    state = quadratic([[1], [2]], method="fednova", train={"lr": 1}, after=[Uneven((1, 4))])
    assert weight(state) == pytest.approx(1.875)


def test_fednova_skips_a_client_that_takes_no_step():
    train = {"lr": 1, "batch_size": 2, "drop_last": True}
    assert weight(quadratic([[4, 4], [9]], method="fednova", train=train)) == pytest.approx(4)


@pytest.mark.parametrize("method", ["feddyn", "feddc"])
def test_the_first_round_doubles_the_mean_update(method):
    assert weight(quadratic([[1], [3, 3]], method=method)) == pytest.approx(2 * 0.2)


def test_feddyn_over_two_rounds_by_hand():
    # Round 1 ends at 2 with g = -1 and w = 4. Then the gradient is (4 - 4) + 1, so the client
    # moves by -0.5, g = -0.75, and w = 3.5 + 1.5.
    state = quadratic([[4]], method={"name": "feddyn", "alpha": 0.5}, train={"lr": 0.5})
    assert weight(state, 2) == pytest.approx(5)


def test_feddyns_server_state_is_the_mean_of_all_clients():
    state = quadratic([[b] for b in range(1, 11)], method="feddyn", train={"sample_rate": 0.3})
    state = played(state, 6)
    gradients = [state.client(k).memory.get("gradient", torch.zeros(1)) for k in range(10)]
    torch.testing.assert_close(state.server.memory["gradient"], sum(gradients) / 10)


def test_feddcs_first_local_training_is_fedproxs():
    common = {"train": {"steps": 5, "momentum": 0.9}}
    feddc = quadratic([[1], [3]], method="feddc", **common)
    fedprox = quadratic([[1], [3]], method={"name": "fedprox", "mu": 0.1}, **common)
    assert weight(feddc) == pytest.approx(2 * weight(fedprox))


def test_feddc_over_two_rounds_by_hand():
    # Round 1 ends at 2, so d = 2, c = c_k = -4 and w = 4. Then only the penalty has a gradient,
    # 0.5 * (4 + 2 - 4), so the client moves by -0.5, d = 1.5 and w = 3.5 + 1.5.
    state = quadratic([[4]], method={"name": "feddc", "alpha": 0.5}, train={"lr": 0.5})
    assert weight(state, 2) == pytest.approx(5)


def test_feddcs_control_is_the_size_weighted_mean_of_the_clients():
    state = quadratic([[k] * k for k in (1, 2, 3, 4)], method="feddc", train={"sample_rate": 0.5})
    state = played(state, 6)
    controls = [(k + 1) / 10 * state.client(k).memory.get("control", 0) for k in range(4)]
    torch.testing.assert_close(state.server.memory["control"], sum(controls))


@pytest.mark.slow
@pytest.mark.parametrize("method", [{"name": "feddyn", "alpha": 0.5}, "feddc"], ids=str)
def test_drift_corrections_reach_the_optimum_with_momentum(method):
    train = {"steps": 20, "lr": 0.01, "momentum": 0.9}
    assert weight(quadratic([[-1], [3]], method=method, train=train), 150) == pytest.approx(
        1, abs=1e-3
    )


def server_steps(deltas, **options):
    server, steps = quadratic([[0]], method={"name": "fedopt", **options}).server, []
    for delta in deltas:
        step = Step(torch.tensor([delta]), server.statistics, {}, clients=1)
        step = server.federation.spec.method.merge(step, server)
        server, steps = server.remembering(step.memory), [*steps, step.delta.item()]
    return steps


def test_fedopt_by_hand():
    assert server_steps([1.0, 1.0]) == pytest.approx([0.5, 0.95])
    # m = 0.1, then 0.095. Adam's v = 0.01, then 0.009925; Yogi's second is 0.01 - 0.000025.
    first = 0.1 / 0.101
    for optimizer, second in (("adam", 0.009925), ("yogi", 0.009975)):
        found = server_steps([1.0, 0.05], optimizer=optimizer, server_lr=1)
        assert found == pytest.approx([first, 0.095 / (second**0.5 + 0.001)], rel=1e-5)


def test_the_protocols_option_reaches_a_part_in_any_combination():
    def momentum(method):
        return resolve(small(method=method)).method.parts[-1].momentum

    assert momentum("scaffold-fedopt") == momentum(["fedopt", "fedprox"]) == 0.9
    assert momentum({"name": "scaffold-fedopt", "momentum": 0}) == 0


def test_scaffold_and_fedopt_combine():
    # SCAFFOLD's first step of 0.075, times FedOpt's rate.
    assert weight(quadratic([[3]], method="scaffold-fedopt")) == pytest.approx(0.0375)


@pytest.fixture
def losses(monkeypatch):
    """Call it with a function from a query to the loss that the trainer should report."""

    def use(loss):
        monkeypatch.setattr(
            Trainer, "score", lambda _, queries: [Score(0, loss(q)) for q in queries]
        )

    return use


def test_afl_by_hand(losses):
    losses(lambda query: 1 + 2 * query.samples.rows[0])
    state = played(
        quadratic([[0], [10, 10]], method={"name": "afl", "gamma": 0.1}, train={"lr": 1})
    )
    assert state.server.weights.item() == pytest.approx(5)
    assert state.server.memory["mixture"].tolist() == pytest.approx([0.4, 0.6])
    assert weight(state) == pytest.approx(6)


def test_afl_with_equal_losses_stays_uniform(losses):
    losses(lambda query: 7)
    assert weight(quadratic([[0], [10, 10]], method="afl", train={"lr": 1}), 3) == pytest.approx(5)


def test_a_client_that_afl_gave_no_weight_can_regain_it(losses):
    state = quadratic([[0], [1]], method={"name": "afl", "gamma": 1})
    losses(lambda query: 9 * query.samples.rows[0])
    state = played(state)
    assert state.server.memory["mixture"].tolist() == [0, 1]
    losses(lambda query: 1 - query.samples.rows[0])
    assert played(state).server.memory["mixture"].tolist() == [0.5, 0.5]


def test_projection_onto_the_simplex():
    found = onto_simplex(torch.tensor([0.9, -1, 0.5, 0.1]), torch.tensor(1.0))
    assert found.tolist() == pytest.approx([0.7, 0, 0.3, 0])


def test_qffl_by_hand(losses):
    losses(lambda query: 2)
    assert weight(quadratic([[0]], w=1, method="qffl", train={"lr": 1})) == pytest.approx(1 / 3)
    # F = (1, 3), L = 2 and G = (-2, -4): the step is (2 + 12) / ((4 + 2) + (16 + 6)).
    losses(lambda query: 1 + 2 * query.samples.rows[0])
    assert weight(quadratic([[2], [4]], method="qffl", train={"lr": 0.5})) == pytest.approx(0.5)


def test_fedga_by_hand(losses):
    # The new global model is 3, and no client's own is. It is worse than client 0's by 0.2.
    losses(lambda q: 1 + (q.weights.item() == pytest.approx(3)) * 0.2 * (1 - q.samples.rows[0]))
    state = quadratic([[0], [1], [8]], method={"name": "fedga", "step": 0.3}, train={"lr": 1})
    mixture = played(state).server.memory["mixture"]
    assert mixture.tolist() == pytest.approx([0.4333, 0.3333, 0.2333], abs=1e-4)
    halfway = replace(state, server=replace(state.server, round=50))
    assert played(halfway).server.memory["mixture"][0].item() == pytest.approx(0.3833, abs=1e-4)


def test_feddc_divides_its_terms_by_the_clients_relative_size():
    # The first client has half of the mean size, and starts at its optimum. So its one step is
    # -lr * c / 0.5, with the server's control c = 3.
    state = quadratic([[0], [0, 0, 0]], method="feddc")
    server = state.server.remembering({"control": torch.tensor([3.0])})
    job = server.federation.spec.method.plan(state.client(0), server)
    (fit,) = server.federation.trainer.fit([job])
    assert fit.delta.item() == pytest.approx(-0.6)


def test_yogi_leaves_a_weight_alone_that_never_had_an_update():
    assert server_steps([0.0], optimizer="yogi") == [0]
