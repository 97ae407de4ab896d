import pickle

import numpy as np
import pytest
import torch

import fedcore
from fedcore import UserError
from fedcore.devices import TRACE, Profiles
from fedcore.engine.rounds import play_round
from fedcore.spec import resolve
from fedcore.trust.privacy import NbAfl
from tests.helpers import NORMALISED, personal, played, quadratic, start

UNEQUAL = {"name": "unequal", "keep": 0.5}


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


def test_nbafls_formulas():
    assert NbAfl(delta=0.01).c == pytest.approx(3.1075, abs=5e-5)

    def unit(exposures):  # c = 1
        return NbAfl(epsilon=20, delta=1.25 * np.exp(-0.5), exposures=exposures)

    # pFL-Bench's code has T in the place of 2 L.
    assert unit(100 // 2).upload_deviation(0.1, 100) == pytest.approx(0.005)
    assert unit(2).broadcast_deviation(0.1, 100, 100, 100) == pytest.approx(9.798e-5, rel=1e-4)
    assert unit(10).broadcast_deviation(0.1, 100, 100, 100) == 0


def test_an_upload_is_the_whole_model_clipped():
    privacy = {"name": "nbafl", "clip": 2, "epsilon": 1e12, "mu": 0}
    state = quadratic([[9], [1]], w=1.0, privacy=privacy, train={"lr": 1})
    state = type(state)(state.server.federation.spec.privacy.start(state.server))
    assert played(state).server.weights.item() == pytest.approx((2 + 1) / 2)


def test_the_noise_has_its_stated_size_both_ways():
    privacy = {"name": "nbafl", "clip": 100, "epsilon": 50, "delta": 0.01}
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


def test_fedbn_with_nbafl_runs_from_a_spec():
    privacy = {"name": "nbafl", "epsilon": 1000}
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
    result = fedcore.run(personal(privacy={"name": "nbafl", "epsilon": 1e5}, **changes))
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
