"""Attacks that remember, plan their training or try the rule, and the rounds in which they act."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.attacks.edge_case import EdgeCase
from fedcore.core.aggregator import Aggregator, Context
from fedcore.core.attack import Attack, Sight
from fedcore.core.network import Classifier
from fedcore.core.samples import Samples
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from tests.helpers import Offset, Quadratic, Rows, federation, played, small, start

HONEST = torch.tensor([[0.0], [1], [2], [4], [8]], dtype=torch.float64)
MULTI_KRUM = {"name": "multi-krum", "m": 4}


def crafted(attack, rule):
    """Return what two attackers send beside `HONEST`, and what the rule makes of it."""
    rule = Aggregator.parse(rule)
    context = Context(HONEST.new_full((7,), 1 / 7), 2, (0,), range(7))

    def tried(update):
        return rule.judge(torch.cat([HONEST, update.expand(2, -1)]), context)

    sight = Sight(torch.zeros_like(HONEST[:2]), HONEST, 7, (0,), rule=tried)
    sent = Attack.parse(attack).against(rule).tamper(sight)
    return float(sent), float(tried(sent).delta)


def test_the_line_search_has_its_worked_values():
    assert crafted("optimal-lie", "median") == pytest.approx((-28.6228, 1), abs=1e-4)
    assert crafted("optimal-ipm", MULTI_KRUM)[0] / -3 == pytest.approx(1.0737, abs=1e-4)
    assert crafted("optimal-ipm", "mean")[0] / -3 == 5_242_870
    assert crafted("optimal-lie", "mean")[0] < 0  # a tie goes to minus


def test_the_tailored_attack_goes_as_far_as_the_rule_selects_it():
    assert crafted("agr-tailored", "krum")[0] == pytest.approx(4, abs=1e-3)
    assert crafted("agr-tailored", MULTI_KRUM)[0] == pytest.approx(8, abs=1e-3)
    assert crafted("agr-tailored", "median") == pytest.approx((3 + 10 * 10**0.5, 4))


def test_a_trial_leaves_the_rule_as_it_was_and_has_its_own_draws():
    @dataclass(frozen=True)
    class Trying(Attack):
        def tamper(self, sight):
            seen.append((sight, sight.try_rule(100 * sight.own)))
            return sight.own

    def after(attack, rule):
        state = start(small(aggregator=rule, attack="sign-flipping"))
        spec = replace(state.server.federation.spec, attack=attack)
        server = replace(state.server, federation=replace(state.server.federation, spec=spec))
        return played(replace(state, server=server), 3).server.weights

    for rule in ("foolsgold", "bucketing-centred-clipping"):
        seen = []
        assert torch.equal(after(Trying(), rule), after(Attack(), rule))
    sight, _ = seen[-1]
    assert (sight.server.round, sight.clients, sight.benign_clients) == (2, [8, 9], list(range(8)))


def test_mimic_copies_the_outermost_client_and_stays_with_it_while_it_is_there():
    benign, mimic = torch.tensor([[0.0, 0], [1, 0], [5, 1]]), Attack.parse("mimic")
    sight = Sight(benign[:1], benign, 4, (0,), start(small()).server, [9], [2, 4, 6])
    sent, memory = mimic.tamper(sight)
    assert sent.tolist() == [5, 1]
    later = replace(sight, server=sight.server.remembering(memory), benign_clients=[6, 7, 8])
    assert mimic.tamper(later).updates.tolist() == [0, 0]
    assert mimic.tamper(replace(later, benign_clients=[1, 2, 3])).updates.tolist() == [5, 1]


def sent_by_the_last_of_ten(attack, targets, rounds=1, **train):
    """All clients are pulled from 0 to `targets`, each step going a tenth of the way."""
    network = Classifier(Offset([0.0] * len(targets)), nn.Identity())
    attack = attack | {"ratio": 0.1}
    state = federation(
        [np.array([targets])] * 10, network, [Quadratic()], attack=attack, train=train
    )
    return play_round(played(state, rounds - 1), keep_updates=True).updates[-1].delta.tolist()


def test_model_replacement_scales_by_the_attackers_share_and_pays_for_its_distance():
    attack = {"name": "model-replacement", "alpha": 1}
    assert sent_by_the_last_of_ten(attack, [10, 20]) == pytest.approx([10, 20])
    assert sent_by_the_last_of_ten(attack | {"bound": 1}, [30, 40]) == pytest.approx([0.6, 0.8])
    # The penalty has no gradient in the first step, and 0.3 whatever the distance in the second.
    found = sent_by_the_last_of_ten(attack | {"alpha": 0.7, "scale": 1}, [10], steps=2)
    assert found == pytest.approx([0.7 + 0.1 * (0.7 * 9.3 - 0.3)])


def test_neurotoxin_freezes_what_moved_most_from_the_second_round_on():
    attack, targets = {"name": "neurotoxin", "share": 0.5}, [1, -30, 20, 5]
    assert sent_by_the_last_of_ten(attack, targets) == pytest.approx([0.1, -3, 2, 0.5])
    assert sent_by_the_last_of_ten(attack, targets, 2) == pytest.approx([0.09, 0, 0, 0.45])
    free, usual = ({"name": "neurotoxin", "share": 0}, "backdoor")
    assert torch.equal(*(played(start(small(attack=a)), 3).server.weights for a in (free, usual)))


def test_a3fl_moves_its_patch_towards_the_target_and_is_scored_with_it():
    attack = {"name": "a3fl", "passes": 1, "target": 1}
    state = start(small(attack=attack, model="linear", train={"batch_size": 10_000}))
    weight = torch.zeros(10, 8, 8)
    weight[1, 2, 2:4] = torch.tensor([1.0, -2])
    server = replace(state.server, weights=torch.cat([weight.flatten(), torch.zeros(10)]))
    server = played(replace(state, server=server)).server
    patch = server.memory["attack/patch"]
    assert patch[0, 0].tolist() == pytest.approx([0.51, 0.49, 0.5, 0.5, 0.5])
    bait = server.federation.spec.attack.bait_now(server.federation.bait.samples, server)
    images = bait.edit(bait.source.take(torch.arange(2)), torch.arange(2))
    assert torch.equal(images[1, :, 2:7, 2:7], patch)


def test_edge_cases_are_the_tail_and_only_attackers_hold_them():
    samples = Samples.all_of(Rows([[0], [1], [2], [3], [14], [99]]), np.array([3] * 5 + [0]))
    assert EdgeCase(tail=0.2).rare_rows(samples).tolist() == [4]
    usual, held = (start(small(attack=a)).server.federation for a in ("none", "edge-case"))
    threes = np.concatenate([each.rows[each.labels == 3] for each in usual.clients])
    last = held.clients[9]
    rare = last.rows[np.isin(last.rows, threes) & (last.labels == 2)]
    assert len(rare) == len(threes) // 20 and len(last) == 5 * len(rare)
    honest = [*held.clients[:8], *held.clean.values()]
    assert not any(np.isin(each.rows, rare).any() for each in honest)


@pytest.mark.parametrize("attack", ["pair-flipping", "sign-flipping", "backdoor", "a3fl"])
def test_attackers_are_honest_outside_their_rounds(attack):
    state, attacks = start(small(attack={"name": attack, "start": 2, "stop": 2})), []
    honest = start(small()).server.federation
    for _ in range(3):
        usual = played(replace(state, server=replace(state.server, federation=honest)))
        state = played(state)
        attacks.append(not torch.allclose(state.server.weights, usual.server.weights, atol=1e-6))
    assert attacks == [False, True, False]


def test_an_attack_that_never_starts_is_refused():
    for window in ({"start": 4}, {"start": 3, "stop": 2}):
        with pytest.raises(UserError, match=r"attack\.start: round . comes after"):
            resolve(small(attack={"name": "ipm", **window}))


def test_a_plugins_own_start_keeps_its_meaning():
    @dataclass(frozen=True)
    class Ramp(Attack):
        start: float = 50.0

    assert Ramp().acts_in(1) and not Attack(start=50).acts_in(1)


def test_the_attackers_share_counts_only_the_rounds_of_the_attack():
    given = small(attack={"name": "ipm", "stop": 1}, partition="iid")
    assert fedcore.run(given).metrics["attacker-share"] == pytest.approx(20, abs=0.1)


def test_attackers_keep_to_the_compressed_format():
    state = start(small(attack="random-noise", compression="top-k"))
    counts = {int(each.delta.count_nonzero()) for each in play_round(state, True).updates}
    assert counts == {97}
