"""The methods that share adapters or traces."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.core.decoder import Adapter, Decoder
from fedcore.core.language import problems_in
from fedcore.core.method import Method
from fedcore.core.part import Part
from fedcore.core.spec import KINDS
from fedcore.core.state import Federation, Server, Step, Update
from fedcore.core.trainer import Prompt
from fedcore.methods.distillation import commonest
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from fedcore.training.trainer import Trainer
from fedcore.util.errors import NotApplicableError
from tests.helpers import CPU, LANGUAGE_METHODS, chains, played, small, start
from tests.simulation.test_resume import assert_resumes_exactly

# Two clients' adapters of rank 1, each as A and then B. The mean of their products is M.
FIRST, SECOND = [2.0, 0, 1, 0], [0.0, 4, 0, 1]
M = [[1.0, 0], [0, 2]]
PRODUCTS = ["fedex-lora", "flora", "flexlora"]


class OneLayer(Decoder):
    def __init__(self, rank, scale):
        shapes = [(2, 2), (2, rank), (rank, 2)]
        super().__init__(nn.ModuleList(nn.Linear(*shape, bias=False) for shape in shapes))
        nn.init.zeros_(self.body[0].weight.requires_grad_(False))
        self.scale = scale

    def adapters(self):
        base, a, b = self.body
        return [Adapter(base.weight, a, b, self.scale)]


def effective(server):
    """Each adapted layer's base + scale * B A."""
    network = server.federation.trainer.network
    network.follow(server.memory)
    layers = zip(network.adapters(), network.factors(server.weights[None]), strict=True)
    return [adapter.base + adapter.scale * b[0] @ a[0] for adapter, (a, b) in layers]


def merged(method, rows=(FIRST, SECOND), shares=(0.5, 0.5), scale=1):
    """The layer and its base after the server's step, from a base of zeros."""
    rows, spec = torch.tensor(rows), resolve(chains(method=method))
    network = OneLayer(rows.shape[1] // 4, scale)
    trainer = Trainer(network, CPU)
    fixed = Federation(spec, trainer, [], None, range(0))
    server = Server(fixed, 0, trainer.initial_weights, trainer.initial_statistics)
    deltas = rows - server.weights
    updates = [Update(k, delta, 1, server.statistics) for k, delta in enumerate(deltas)]
    step = Step(torch.tensor(shares) @ deltas, server.statistics, {}, 2, updates, shares=shares)
    step = Method.parse(method).merge(step, server)
    after = replace(server, weights=server.weights + step.delta).remembering(step.memory)
    return effective(after)[0], network.adapters()[0].base


def assert_equal(found, expected):
    torch.testing.assert_close(found, torch.tensor(expected, dtype=torch.float32))


def test_fedit_misses_the_mean_of_the_products():
    layer, _ = merged("fedit")
    assert_equal(layer, [[0.5, 1], [0.5, 1]])
    assert torch.dist(layer, torch.tensor(M)) == pytest.approx(1.5811, abs=1e-4)


def test_fedex_puts_the_residual_into_the_base():
    layer, base = merged("fedex-lora")
    assert_equal(layer, M)
    assert_equal(base, [[0.5, -1], [-0.5, 1]])


def test_flora_puts_everything_into_the_base():
    for found in merged("flora"):
        assert_equal(found, M)


def test_flexlora_keeps_the_largest_singular_values():
    assert_equal(merged("flexlora")[0], [[0, 0], [0, 2]])
    of_rank_2 = [[2.0, 0, 0, 0, 1, 0, 0, 0], [0.0, 4, 0, 0, 0, 0, 1, 0]]
    assert_equal(merged("flexlora", of_rank_2)[0], M)


@pytest.mark.parametrize(("method", "corner"), [("fedex-lora", 2), ("flora", 2), ("flexlora", 0)])
def test_the_shares_and_the_scale_enter_once(method, corner):
    assert_equal(merged(method, shares=(0.75, 0.25), scale=2)[0], [[3, 0], [0, corner]])


def test_ffa_lora_trains_only_b():
    state = start(chains(method="ffa-lora"))
    adapters = state.server.federation.trainer.network.adapters()
    before = [each.a.weight.clone() for each in adapters]
    weights = played(state).server.weights
    assert weights.any() and len(weights) == sum(each.b.weight.numel() for each in adapters)
    assert all(torch.equal(a, each.a.weight) for a, each in zip(before, adapters, strict=True))


def test_fedsa_lora_shares_a_and_keeps_each_b():
    state = played(start(chains(method="fedsa-lora")))
    rows = torch.stack([state.server.weights, *(state.held(k).server.weights for k in (0, 1))])
    for a, b in state.server.federation.trainer.network.factors(rows):
        assert torch.equal(a[0], a[1]) and torch.equal(a[0], a[2])
        assert not b[0].any() and b[1].any() and not torch.equal(b[1], b[2])


@pytest.mark.parametrize("method", ["fedex-lora", "flora"])
def test_an_update_that_the_rule_rejects_stays_out_of_the_base(method):
    rule, attack = {"name": "multi-krum", "m": 5}, {"name": "random-noise", "ratio": 0.25}
    state = played(start(chains(method=method, aggregator=rule, attack=attack)))
    before = [layer.clone() for layer in effective(state.server)]
    network = state.server.federation.trainer.network
    bases = [each.base.clone() for each in network.adapters()]
    round = play_round(state, keep_updates=True)
    assert round.counted.isdisjoint({6, 7})
    rows = [state.server.weights + u.delta for u in round.updates if u.client in round.counted]
    layers = zip(effective(round.state.server), network.factors(torch.stack(rows)), strict=True)
    for (after, (a, b)), base, earlier in zip(layers, bases, before, strict=True):
        torch.testing.assert_close(after, base + 2 * (b @ a).mean(0))
        assert not torch.allclose(after, earlier)


@pytest.mark.parametrize(
    ("method", "up", "down"),
    [
        ("fedavg", 168_000, 168_000),
        ("ffa-lora", 10_752, 10_752),
        ("fedsa-lora", 7_680, 7_680),
        ("fedit", 18_432, 18_432),
        ("flexlora", 18_432, 18_432),
        ("fedex-lora", 18_432, 147_456),
        ("flora", 18_432, 147_456),
        ("isolated", 0, 0),
    ],
)
def test_a_clients_bytes_in_a_round(method, up, down):
    round = play_round(start(chains(method=method, train={"steps": 1})))
    assert (round.uploads[3], round.downloads[3]) == (up, down)


def test_naming_a_lora_method_brings_its_settings():
    spec = resolve({"dataset": "chain-arithmetic", "method": "flora"})
    assert (spec.model.rank, spec.model.scale, spec.train.rounds, spec.train.lr) == (4, 2, 12, 0.01)
    assert resolve(spec.to_dict()) == spec
    plain = resolve({"dataset": "chain-arithmetic"})
    assert (plain.model.rank, plain.train.rounds, plain.train.lr) == (None, 20, 0.005)


def test_distillation_votes_and_sees_no_gold_trace():
    assert commonest(["x", "y", "y"]) == "y" and commonest(["x", "y"]) == "x"
    federation = start(chains(method="trace-distillation")).server.federation
    assert {each[1:3] for each in federation.problems["public"]} == {("", None)}


def test_the_student_learns_what_the_clients_wrote_and_a_token_is_a_byte(monkeypatch):
    monkeypatch.setattr(Server, "write", lambda _, prompts: ["# 3 ."] * len(prompts))
    state = start(chains(method="trace-distillation", train={"rounds": 1, "steps": 15}))
    round, federation = play_round(state), state.server.federation
    own = problems_in(federation.clients[0])
    reached = federation.spec.dataset.within_reach(own, federation.problems["public"])
    assert round.uploads[0] == 3 * len(reached) and not any(round.downloads.values())
    monkeypatch.undo()
    assert round.state.server.write([Prompt("5 /3 *2 ?")]) == ["# 3 ."]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        *((chains(method=m, aggregator="median"), "use a rule that averages") for m in PRODUCTS),
        *((chains(method=m, privacy="nbafl"), "bounds and noise do not cover") for m in PRODUCTS),
        (chains(method="trace-distillation", privacy="nbafl"), "sends no weights"),
        (chains(method="trace-distillation", attack="ipm"), "sends no weights"),
        (chains(attack="sym-flip"), "attack: "),
        (chains(attack="backdoor"), "attack: "),
        (chains(aggregator="fltrust"), "needs solved problems"),
        (chains(method="moon"), "features"),
        (small(method="fedit"), "use a reasoning dataset"),
        (small(attack="step-backdoor"), "has no trigger"),
        ({"dataset": "gsm8k", "model": "tiny-transformer"}, "fixed list of words"),
    ],
)
def test_a_combination_without_a_meaning_is_refused_with_the_reason(given, reason):
    with pytest.raises(NotApplicableError, match=reason):
        resolve(given)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["method", "aggregator", "attack", "privacy", "devices"])
@pytest.mark.long
def test_every_component_runs_on_texts_or_is_refused_before_the_run(kind):
    base = {"method": Part, **KINDS}[kind]
    for name in base.registered():
        for method in ["fedavg"] if kind == "method" else ["fedit", "flora"]:
            try:
                given = chains(**{"method": method, kind: name}, train={"optimizer": "sgd"})
                resolve(given)
            except UserError:
                continue
            assert fedcore.run(given).status == "completed", (name, method)


@pytest.mark.slow
@pytest.mark.parametrize("method", [*LANGUAGE_METHODS, "fedavg", "fedprox", "isolated"])
def test_it_resumes_exactly(method, tmp_path):
    train = {"rounds": 4, "eval_every": 1}
    given = chains(method=method, train=train, measure={"self_consistency": True})
    assert_resumes_exactly(given, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fedavg", pytest.param("fedex-lora", marks=pytest.mark.long)])
def test_the_embedded_task_is_learnt(method):
    """The lowest accuracies of an independent loop, over three seeds, were 99.8 and 84.2."""
    metrics = fedcore.run({"dataset": "chain-arithmetic", "method": method}).metrics
    assert metrics["answer-accuracy"] > 80 and metrics["trace-coherence"] > 95
    assert metrics["faithfulness"] > 80 and metrics["attack-success-rate"] < 2
