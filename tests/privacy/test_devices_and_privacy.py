import pickle

import numpy as np
import pytest
import torch

import fedcore
from fedcore import UserError
from fedcore.core.devices import Profiles
from fedcore.data.store import Store
from fedcore.privacy.nbafl import NbAfl
from fedcore.runs.resolve import resolve
from fedcore.runs.setup import set_up
from fedcore.simulation.rounds import play_round
from fedcore.systems.devices import TRACE
from tests.helpers import CPU, NORMALISED, personal, played, quadratic, start

UNEQUAL = {"name": "unequal", "keep": 0.5}
ORIGINAL = {"name": "nbafl", "original": True}


def test_a_reply_takes_three_passes_a_sample_and_the_model_both_ways():
    profiles = Profiles(np.array([20]), np.array([4000]), keep=1)
    assert profiles.seconds(0, samples=100, bytes_moved=2 * 8000 * 1024 // 8) == 10


def test_late_clients_stay_busy_until_their_reply_arrives():
    profiles, server = Profiles(np.ones(4), np.ones(4), keep=0.5), quadratic([[0]] * 4).server
    late, server = profiles.race({0: 9, 1: 2, 2: 3, 3: 4}, server)
    assert (late, server.memory["clock"], profiles.busy(server)) == ({0, 3}, 3, [0, 3])
    late, server = profiles.race({1: 2, 2: 30}, server)
    assert (late, server.memory["clock"], profiles.busy(server)) == ({2}, 5, [0, 2])


def test_waiting_for_everyone_gives_the_synchronous_run():
    equal, unequal = (fedcore.run(personal(devices=d)) for d in ("equal", UNEQUAL | {"keep": 1}))
    assert equal.weights_sha256 == unequal.weights_sha256
    assert "virtual-seconds" not in equal.metrics and unequal.metrics["virtual-seconds"] > 0
    assert "synthetic" in unequal.provenance["warnings"][0]


def test_a_late_update_is_paid_for_and_not_used():
    first = play_round(start(personal(method="ditto", devices=UNEQUAL)))
    late = set(first.uploads) - first.counted
    assert (len(late), first.accepted, first.dropped) == (2, 2, 0)
    assert late < set(first.state.memories)
    assert not late & set(play_round(first.state).uploads)


def test_the_trace_is_used_when_it_is_there(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    (path := tmp_path / TRACE).parent.mkdir()
    device = {"computation": np.float64(20), "communication": 650 * 32 / 1024}  # a model a second
    path.write_bytes(pickle.dumps(dict.fromkeys(range(1, 30), device)))
    train = {"rounds": 1, "epochs": 2, "sample_rate": 1, "unseen": 0}
    spec = personal(method="ditto", model="linear", devices=UNEQUAL | {"keep": 1}, train=train)
    result = fedcore.run(spec)
    passes = 3 * max(result.client_sizes)  # two shared epochs and a personal one
    assert result.metrics["virtual-seconds"] == pytest.approx(3 * passes * 0.02 + 2)
    assert not result.provenance["warnings"]
    path.write_bytes(pickle.dumps({1: print}))
    with pytest.raises(UserError, match="not an array"):
        fedcore.run(spec)


def noisy(targets, w=0.0, train=None, **options):
    """One weight under NbAFL, as it is before the first round."""
    state = quadratic(targets, w, privacy={"name": "nbafl", **options}, train=train or {})
    return type(state)(state.server.federation.spec.privacy.start(state.server))


def deviations(sizes, sample_rate, **options):
    """Those of the last client's upload and of the broadcast, in a run of 100 rounds."""
    train = {"rounds": 100, "sample_rate": sample_rate}
    server = noisy([[0] * size for size in sizes], train=train, **options).server
    spec = server.federation.spec
    upload = spec.privacy.upload_deviation(server, len(sizes) - 1)
    return upload, spec.privacy.broadcast_deviation(server, spec.cohort_size)


def test_nbafls_constant():
    assert NbAfl().c == 1
    assert NbAfl(delta=0.01).c == NbAfl(original=True).c == pytest.approx(3.1075, abs=5e-5)


def test_nbafls_formulas_in_pfl_benchs_form():
    # The defaults are C = 0.1, c = 1 and ε = 20. L is the cohort, and N counts all 100 clients.
    assert deviations([100] * 100, 0.02) == pytest.approx((0.005, 9.798e-5), rel=1e-4)
    assert deviations([100] * 100, 0.1)[1] == 0
    # An upload's noise follows the client's own size, and a broadcast's the smallest size.
    assert deviations([100] * 99 + [200], 0.02) == pytest.approx((0.0025, 9.798e-5), rel=1e-4)


def test_nbafls_formulas_in_the_original_form():
    unit, sizes = {"original": True, "clip": 0.1, "delta": 1.25 * np.exp(-0.5)}, [100] * 99 + [200]
    assert deviations(sizes, 1, exposures=50, **unit)[0] == pytest.approx(0.005)
    assert deviations(sizes, 1, exposures=2, **unit)[1] == pytest.approx(9.798e-5, rel=1e-4)
    assert deviations(sizes, 1, exposures=10, **unit)[1] == 0


@pytest.mark.parametrize(("targets", "expected"), [((9, -8), 0.5), ((9, 1), 2), ((-9, 1), -2)])
def test_in_pfl_benchs_form_only_the_server_clamps(targets, expected):
    clients = [[target] for target in targets]
    state = noisy(clients, w=5.0, train={"lr": 1}, clip=2, epsilon=1e12, mu=0)
    assert state.server.weights.item() == 2
    assert played(state).server.weights.item() == pytest.approx(expected)


def test_the_clamp_spares_private_layers():
    server = start(personal(method="fedbn", model=NORMALISED, privacy="nbafl")).server
    private = server.federation.private.weights
    assert server.weights[private].max() == 1  # BatchNorm's initial scale
    assert server.weights.index_fill(0, private, 0).abs().max().item() == pytest.approx(0.1)


def test_pfl_benchs_form_learns_and_claims_no_epsilon():
    result = fedcore.run(personal(privacy="nbafl", train={"rounds": 20, "lr": 0.2}))
    (warning,) = result.provenance["warnings"]
    assert "no privacy guarantee" in warning and "epsilon" not in result.metrics
    assert result.metrics["weighted-accuracy"] > 80


@pytest.mark.parametrize(("weight", "drowned"), [(0.049, True), (0.051, False)])
def test_noise_larger_than_the_weights_is_warned_of(weight, drowned):
    # Each upload has a deviation of 2 * 0.1 / 2, so the mean of four has 0.05. The broadcast has 0.
    server = noisy([[0]] * 4, w=weight, train={"rounds": 2}, epsilon=2).server
    assert bool(server.federation.spec.privacy.warnings(server)) == drowned


def test_the_original_forms_defaults_drown_the_weights_and_the_run_is_warned():
    spec = resolve({"protocol": "pfl", "dataset": "optdigits", "privacy": ORIGINAL})
    (warning,) = set_up(spec, Store.open(), CPU).warnings
    assert "drowns the weights" in warning


def test_an_upload_is_the_whole_model_clipped():
    state = noisy([[9], [1]], w=1.0, train={"lr": 1}, original=True, clip=2, epsilon=1e12, mu=0)
    assert played(state).server.weights.item() == pytest.approx((2 + 1) / 2)


def test_the_noise_has_its_stated_size_both_ways():
    privacy = ORIGINAL | {"clip": 100, "epsilon": 50, "delta": 0.01}
    train = {"lr": 1e-9, "rounds": 20, "sample_rate": 1}
    state = start(personal(privacy=privacy, train=train))
    sizes = torch.tensor([len(each) for each in state.server.federation.clients])
    unit = 2 * 3.1075 * 100 / (sizes.min().item() * 50)
    round = play_round(state, keep_updates=True)
    uploads = torch.stack([update.delta for update in round.updates])
    assert uploads.std(1).tolist() == pytest.approx([unit] * 8, rel=0.03)
    assert torch.corrcoef(uploads).triu(1).abs().max() < 0.05
    added = round.state.server.weights - state.server.weights - (sizes / sizes.sum()) @ uploads
    assert added.std().item() == pytest.approx(unit * (20**2 - 8) ** 0.5 / 8, rel=0.03)


def test_the_noise_of_pfl_benchs_form_has_its_stated_size_both_ways():
    privacy = {"name": "nbafl", "clip": 100, "epsilon": 500}
    state = start(personal(privacy=privacy, train={"lr": 1e-9, "rounds": 20}))
    sizes = torch.tensor([len(each) for each in state.server.federation.clients])
    round = play_round(state, keep_updates=True)
    uploads = torch.stack([update.delta for update in round.updates])
    own = sizes[[update.client for update in round.updates]]
    assert uploads.std(1).tolist() == pytest.approx((20 * 100 / (own * 500)).tolist(), rel=0.03)
    added = round.state.server.weights - state.server.weights - (own / own.sum()) @ uploads
    # Four clients train in a round, and N is 10 with the two unseen ones.
    expected = 2 * 100 * (20**2 - 4**2 * 10) ** 0.5 / (sizes.min().item() * 10 * 500)
    assert added.std().item() == pytest.approx(expected, rel=0.03)


def test_fedbn_with_nbafl_runs_from_a_spec():
    privacy = ORIGINAL | {"epsilon": 1000}
    spec = personal(
        method="fedbn", model=NORMALISED, privacy=privacy, train={"rounds": 20, "lr": 0.2}
    )
    metrics = fedcore.run(spec).metrics
    assert (metrics["epsilon"], metrics["delta"]) == (1000, 0.01)
    assert metrics["weighted-accuracy"] > 80


@pytest.mark.parametrize(
    ("changes", "gap"),
    [
        ({"model": NORMALISED}, "running statistics"),
        ({"method": "scaffold"}, "what SCAFFOLD sends"),
        ({"method": "fedem"}, "what FedEM sends"),
        ({"aggregator": "median"}, "any rule but the mean"),
        ({"attack": "lie"}, "attackers"),
    ],
    ids=str,
)
def test_no_epsilon_is_reported_for_what_nbafl_does_not_cover(changes, gap):
    result = fedcore.run(personal(privacy=ORIGINAL | {"epsilon": 1e5}, **changes))
    assert result.status == "completed" and "epsilon" not in result.metrics
    assert gap in result.provenance["warnings"][0]


def test_idle_privacy_and_devices_rename_no_run():
    plain = resolve(personal())
    assert resolve(personal(privacy="none", devices="equal")).name == plain.name
    assert (
        len(
            {
                plain.hash,
                *(
                    resolve(personal(**k)).hash
                    for k in ({"privacy": "nbafl"}, {"devices": "unequal"})
                ),
            }
        )
        == 3
    )


def test_a_rule_is_checked_against_the_updates_that_reach_it():
    with pytest.raises(UserError, match="krum cannot be computed for 2 clients"):
        resolve(personal(aggregator="krum", devices=UNEQUAL))
    (note,) = resolve(personal(aggregator="median", method="hypcluster")).caveats
    assert "clusters alone" in note
