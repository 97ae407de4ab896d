"""Worked values of each attack."""

import numpy as np
import pytest
import torch

import fedcore
from fedcore.attacks import fang
from fedcore.attacks.model_poisoning import Ipm
from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack, Sight
from fedcore.core.samples import Samples
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from fedcore.training.trainer import Trainer
from fedcore.util.geometry import krum_scores
from tests.helpers import BRIEFLY, NORMALISED, played, quadratic, small, start

LABELS = np.arange(20_000) % 10


def flipped(name, **options):
    attack = Attack.parse({"name": name, **options})
    return attack.poison(Samples.all_of(None, LABELS), 9, resolve(small())).labels


def sent(name, benign, f=1, own=0.0, key=(0,), **options):
    """The attackers' rows, given the benign ones."""
    benign = torch.as_tensor(benign, dtype=torch.float32).reshape(len(benign), -1)
    updates = torch.cat([benign, torch.full((f, benign.shape[1]), own)])
    sight = Sight.of(updates, len(benign), key)
    return Attack.parse({"name": name, **options}).tamper(sight).expand(f, -1)


@pytest.mark.parametrize(("ratio", "attackers"), [(0.2, [8, 9]), (0.45, [6, 7, 8, 9])])
def test_only_the_last_clients_attack(ratio, attackers):
    clean = start(small()).server.federation
    poisoned = start(small(attack={"name": "pair-flipping", "ratio": ratio})).server.federation
    changed = [
        k for k in range(10) if (clean.clients[k].labels != poisoned.clients[k].labels).any()
    ]
    assert changed == attackers
    assert np.array_equal(clean.test.labels, poisoned.test.labels)


@pytest.mark.parametrize("name", ["pair-flipping", "symmetry-flipping"])
def test_labels_flip_with_the_given_probability(name):
    assert np.array_equal(flipped(name, probability=0), LABELS)
    assert (flipped(name) != LABELS).mean() == pytest.approx(0.5, abs=0.015)


def test_pair_flipping_is_a_cyclic_shift():
    assert np.array_equal(flipped("pair-flipping", probability=1), (LABELS + 1) % 10)


def test_symmetry_flipping_keeps_no_label_and_favours_none():
    shares = np.bincount((flipped("symmetry-flipping", probability=1) - LABELS) % 10) / len(LABELS)
    assert shares[0] == 0
    assert shares[1:] == pytest.approx([1 / 9] * 9, abs=0.01)


def test_random_noise_is_fresh_and_independent_of_the_data():
    benign = torch.zeros(2, 50_000)
    rows = sent("random-noise", benign, f=2)
    assert (rows.mean().item(), rows.std().item()) == pytest.approx((0, 0.1), abs=1e-3)
    assert not torch.equal(rows[0], rows[1])
    assert torch.equal(rows, sent("random-noise", benign + 1, f=2, own=5.0))
    assert not torch.equal(rows, sent("random-noise", benign, f=2, key=(1,)))


@pytest.mark.parametrize(
    ("name", "benign", "options", "expected"),
    [
        ("min-sum", (0, 1, 5), {}, 1),
        ("min-sum", (0, 1, 5), {"bound": "largest"}, -1),
        ("min-sum", (0, 1, 5), {"direction": "sign"}, 1),
        ("min-sum", (0, -1, -5), {"direction": "unit"}, -1),
        ("min-sum", (0, 1, 5, np.nan), {}, 1),
        ("min-sum", (4,), {}, 4),
        ("min-max", (0, 1, 5), {}, 0),
        ("min-max", (0, 1, 5), {"direction": "plus-std"}, 5),
        ("min-sum", (0, 1, 5), {"direction": "plus-std"}, 3),
        ("lie", (1, 2, 3), {"z": -1.5}, 0.5),
        ("ipm", (1, 2, 3), {"epsilon": 4}, -8),
        ("sign-flipping", (1, 2, 3), {"own": 7.0}, -7),
    ],
)
def test_worked_values(name, benign, options, expected):
    assert sent(name, benign, **options).item() == pytest.approx(expected, abs=1e-3)


def test_min_sum_sits_on_its_bound_in_many_dimensions():
    benign = torch.randn(8, 300, generator=torch.Generator().manual_seed(0))
    crafted = sent("min-sum", benign)
    bound = torch.cdist(benign, benign).square().sum(1).min().item()
    assert (benign - crafted).square().sum().item() == pytest.approx(bound, rel=1e-4)
    gamma = ((benign.mean(0) - crafted[0]) / benign.std(0)).tolist()
    assert gamma == pytest.approx([gamma[0]] * 300, abs=1e-5) and gamma[0] > 0


def test_the_crafted_vector_is_an_update_not_a_model():
    # From w = 10 the honest updates are 0, 1 and 5, so Min-Sum sends 1, whatever it trained.
    attack = {"name": "min-sum", "ratio": 0.25}
    outcome = play_round(quadratic([[10], [11], [15], [99]], w=10, attack=attack, train={"lr": 1}))
    assert outcome.state.server.weights.item() == pytest.approx(11.75, abs=1e-3)
    assert outcome.attacker_share == pytest.approx(25)


def test_loud_noise_wrecks_the_mean_and_not_the_robust_rules():
    def accuracy(aggregator):
        attack = {"name": "random-noise", "std": 10}
        spec = small(aggregator=aggregator, attack=attack, train={"rounds": 15, "epochs": 2})
        # Linear, because a ReLU network's gradients grow with the noise and partly undo it.
        return fedcore.run(spec | {"model": "linear"}).metrics["accuracy"]

    assert accuracy("mean") < 60
    assert min(map(accuracy, ["median", "trimmed-mean", "multi-krum", "rfa"])) > 80


@pytest.mark.parametrize(("n", "f", "z"), [(10, 2, 0), (10, 4, 0.4307), (50, 24, 1.4261)])
def test_lies_z(n, f, z):
    benign = torch.arange(n - f, dtype=torch.float32)
    assert ((sent("lie", benign, f)[0] - benign.mean()) / benign.std()).item() == pytest.approx(
        z, abs=1e-4
    )
    spec = resolve(small(partition={"clients": n}, attack={"name": "lie", "ratio": f / n}))
    assert bool(spec.caveats) == (z == 0)


def test_ipm_can_cancel_the_mean():
    state = quadratic([[k] for k in range(10)], attack={"name": "ipm", "epsilon": 4})
    assert play_round(state).state.server.weights.item() == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    ("benign", "low", "high"),
    [((1, 2, 3), 0.5, 1), ((-1, -2, -3), -1, -0.5), ((-1, 2, 3), -2, -1), ((1, -2, -3), 1, 2)],
)
def test_fang_against_trimming_draws_just_beyond_the_benign_range(benign, low, high):
    rows = sent("fang", benign, f=500)
    assert low <= rows.min() < low + 0.02 and high - 0.02 < rows.max() <= high


@pytest.mark.parametrize("seed", range(3))
def test_fang_against_krum_halves_its_step_until_krum_picks_it(seed):
    benign = 0.2 + torch.randn(8, 200, generator=torch.Generator().manual_seed(seed))
    rows = sent("fang", benign, f=2, target="krum")

    def picked(rows):
        return torch.equal(fedcore.aggregate("krum", torch.cat([benign, rows]), f=2), rows[0])

    assert torch.equal(rows[0].sign(), -benign.mean(0).sign()) and len(rows.abs().unique()) == 1
    assert picked(rows) and not picked(2 * rows)


def test_fang_follows_the_defence():
    specs = (resolve(small(attack="fang", aggregator=rule)) for rule in ("bulyan", "krum", "rfa"))
    assert [spec.attack.target for spec in specs] == ["krum", "krum", "trimmed-mean"]


def test_a_client_that_sends_nan_is_dropped_and_counted():
    outcome = play_round(quadratic([[1], [2], [3], [4], [9]], attack="nan", train={"lr": 1}))
    assert (outcome.state.server.weights.item(), outcome.dropped, outcome.accepted) == (2.5, 1, 4)


def trained_and_outcome(monkeypatch, spec):
    """How many clients train in a round, and the shared model after two."""
    jobs, fit = [], Trainer.fit
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "fit", lambda self, given: jobs.extend(given) or fit(self, given))
        state = played(start(spec, path="plain"), 2)  # models trained together round differently
    return len(jobs) // 2, [state.server.weights, state.server.statistics]


@pytest.mark.parametrize(
    ("changes", "training"),
    [
        *(({"attack": name}, 8) for name in ("random-noise", "nan", "ipm", "lie", "fang")),
        ({"attack": "min-max", "method": "fedprox", "aggregator": "rfa"}, 8),
        ({"attack": "min-sum", "method": "fedopt", "aggregator": "foolsgold"}, 8),
        ({"attack": "sign-flipping"}, 10),
        ({"attack": "pair-flipping"}, 10),
        ({"attack": "ipm", "method": "scaffold"}, 10),
        ({"attack": "ipm", "model": NORMALISED}, 10),
    ],
)
def test_attackers_train_only_where_it_matters(monkeypatch, changes, training):
    trained, outcome = trained_and_outcome(monkeypatch, small(**changes))
    monkeypatch.setattr(Attack, "needs_training", lambda self: True)
    everyone, expected = trained_and_outcome(monkeypatch, small(**changes))
    assert (trained, everyone) == (training, 10)
    torch.testing.assert_close(outcome, expected, rtol=0, atol=0)


def test_attackers_without_honest_company_train():
    state = quadratic([[1], [3]], attack={"name": "ipm", "ratio": 0.5}, train={"lr": 1})
    assert play_round(state, retired=[0]).state.server.weights.item() == -6


def test_an_attack_that_overrides_tamper_gets_trained_updates():
    class Mixed(Ipm):
        def tamper(self, sight):
            return super().tamper(sight) + sight.own

    assert Mixed().needs_training() and not Ipm().needs_training()


def test_f_follows_the_cohort(monkeypatch):
    told = []

    def judge(self, updates, context):
        told.append((context.f, sum(client >= 12 for client in context.clients)))
        return self.combine(updates, context)

    monkeypatch.setattr(Aggregator, "judge", judge)
    attack, train = {"name": "ipm", "ratio": 0.4}, {"rounds": 12, "sample_rate": 0.25}
    fedcore.run(
        small(aggregator="trimmed-mean", attack=attack, partition={"clients": 20}, train=train)
    )
    assert all(f == present for f, present in told) and len(set(told)) > 2


@pytest.mark.slow
@pytest.mark.parametrize("attack", sorted(set(Attack.registered()) - {"step-backdoor"}))
def test_any_attack_meets_any_rule_under_sampling(attack):
    train = {"rounds": 3, "sample_rate": 0.5, "steps": 1}
    for rule in (*Aggregator.registered(), "nnm-trimmed-mean"):
        everyone = {"sample_rate": 1} if rule == "fldetector" else {}  # it refuses sampling
        rule, own = ({"name": name} | BRIEFLY.get(name, {}) for name in (rule, attack))
        spec = small(method="scaffold", aggregator=rule, attack=own | {"ratio": 0.4})
        assert fedcore.run(spec | {"train": train | everyone}).status == "completed", rule


def test_fang_against_krum_starts_from_the_papers_bound(monkeypatch):
    # The least sum of distances to three neighbours is 1 + 1 + 2, and n - 2f - 1 is 3.
    # The longest update adds 5. Here Krum picks the last update at once, so nothing is halved.
    def scores(distances, f):
        return krum_scores(distances, f) if f == 0 else -torch.arange(len(distances))

    monkeypatch.setattr(fang, "krum_scores", scores)
    assert sent("fang", [1, 2, 3, 4, 5], target="krum").item() == pytest.approx(-(4 / 3 + 5))


def test_lie_sends_the_mean_if_it_needs_every_honest_client():
    assert Attack.parse("lie").z_for(n=2, f=1) == 0
