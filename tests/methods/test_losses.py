"""Worked values of the methods that change the local loss."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import fedcore
from fedcore.core.job import Pass
from fedcore.core.losses import Batch, Outputs
from fedcore.core.network import Classifier
from fedcore.core.part import Part
from fedcore.core.state import Step, Update
from fedcore.methods.prototypes import finch, prototype_loss
from fedcore.models.networks import Wrapped
from fedcore.util import fused
from tests.helpers import federation, played, small, start


def tensor(*rows):
    return torch.tensor(rows, dtype=torch.float32, requires_grad=True)


def batch(label=0, features=(0,), logits=(0,), **passes):
    outputs = {name: Outputs(*[tensor(values).detach()] * 2) for name, values in passes.items()}
    return Batch(None, tensor(features), tensor(logits), torch.tensor([label]), None, outputs)


def transparent(inputs, labels, method):
    """A federation whose features are its inputs."""
    network = Classifier(nn.Identity(), nn.Linear(len(inputs[0][0]), 10))
    return federation([np.array(each) for each in inputs], network, labels=labels, method=method)


def job_of(state):
    return state.server.federation.spec.method.plan(state.client(0), state.server)


def main_loss(method, labels, **given):
    """Over two classes; the other eight are ruled out."""
    job = job_of(transparent([[[0]] * len(labels)], [labels], method))
    return job.losses[0](batch(logits=(*given.pop("logits"), *[-1e4] * 8), **given)).item()


def test_fedrs():
    assert main_loss("fedrs", [0], logits=(2, 2)) == pytest.approx(0.3133, abs=1e-4)


def test_fedlc():
    found = [main_loss("fedlc", [0] * 16 + [1], logits=(0, 0), label=y) for y in (0, 1)]
    assert found == pytest.approx([0.5759, 0.8259], abs=1e-4)
    assert main_loss("fedlc", [0, 1] * 5, logits=(0, 0)) == pytest.approx(math.log(2))


def test_moon():
    moon = Part.parse("moon")
    apart = batch(features=(3, 0), **{"global": (1, 0), "previous": (0, 1)})
    assert moon.contrast(apart).item() == pytest.approx(0.1269, abs=1e-4)
    same = batch(features=(1, 2), **{"global": (3, 1), "previous": (3, 1)})
    loss = moon.contrast(same)
    assert loss.item() == pytest.approx(math.log(2))
    assert torch.autograd.grad(loss, same.features)[0].norm() < 1e-7
    assert len(job_of(start(small(method="moon"))).losses) == 1


def test_fedntd():
    fedntd = Part.parse("fedntd")
    three = batch(1, logits=(0, 7, 0), **{"global": (math.log(3), -2, 0)})
    loss = fedntd.distil(three)
    assert loss.item() == pytest.approx(0.1308, abs=1e-4)
    assert torch.autograd.grad(loss, three.logits)[0][0].tolist() == pytest.approx([-0.25, 0, 0.25])
    assert fedntd.distil(batch(logits=(1, 5), **{"global": (3, -2)})).item() == 0
    doubled = batch(1, logits=(0, 7, 0), **{"global": (2 * math.log(3), -2, 0)})
    assert replace(fedntd, tau=2).distil(doubled).item() == pytest.approx(4 * 0.1308, abs=1e-4)


def test_a_frozen_model_runs_in_evaluation_mode_and_stays_as_it_is():
    state = federation([np.array([[1.0], [3.0]])], Classifier(nn.BatchNorm1d(1), nn.Linear(1, 2)))
    seen, job = [], job_of(state)

    def look(batch):
        seen.append(batch.passes["old"].features.flatten().sort().values)
        return 0 * batch.logits.sum()

    job = job.with_loss(look, {"old": Pass((job.weights, job.statistics))})
    state.server.federation.trainer.fit([replace(job, train=replace(job.train, steps=3))])
    assert [each.tolist() for each in seen] == [pytest.approx([1, 3], abs=1e-4)] * 3


def test_fedproto():
    state = played(transparent([[[0, 0]], [[4, 4]] * 3], [[0], [0] * 3], "fedproto"))
    assert state.server.memory["prototypes"][0].tolist() == [3, 3]
    term = job_of(state).losses[1]
    assert term(batch(features=(4, 5))).item() == 5
    assert term(batch(1, features=(4, 5))).item() == 0


def test_fedproc():
    # The network of this federation is not adapted, so its features keep their lengths.
    state = transparent([[[1, 0], [0, 2]], [[5, 0]] * 3], [[0, 1], [0] * 3], "fedproc")
    sample = batch(features=(3, 0), logits=(0, 0))
    assert [term(sample).item() for term in job_of(state).losses] == pytest.approx([math.log(2)])
    state = played(state)
    assert state.server.memory["prototypes"][:2].tolist() == [[4, 0], [0, 2]]
    later = job_of(replace(state, server=replace(state.server, round=75)))
    expected = [0.75 * math.log(2), 0.25 * 0.3133]
    assert [term(sample).item() for term in later.losses] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["sequence", "one layer", "wrapped"])
def test_fedprocs_head_gets_features_of_unit_length(kind):
    head = nn.Linear(2, 3)
    network = {
        "sequence": lambda: Classifier(nn.Sequential(nn.ReLU()), head),
        "one layer": lambda: Classifier(nn.ReLU(), head),
        "wrapped": lambda: Wrapped(nn.Sequential(nn.ReLU(), head)),
    }[kind]()
    features, logits = Part.parse("fedproc").adapt(network, None)(tensor((3, 4)))
    torch.testing.assert_close(features, tensor((0.6, 0.8)))
    torch.testing.assert_close(logits, tensor((0.6, 0.8)) @ head.weight.T + head.bias)


@pytest.mark.parametrize("path", ["cohort", "fused"])
@pytest.mark.parametrize("model", ["mlp", "simple-cnn"])
def test_fedproc_gives_the_same_on_every_path(model, path):
    if path == "fused" and not fused.library():
        pytest.skip("needs the compiled operators")
    partition = {"name": "iid", "clients": 2}
    spec = small(method="fedproc", model=model, partition=partition, train={"steps": 1})
    plain, fast = (played(start(spec, path=name), 2).server for name in ("plain", path))
    torch.testing.assert_close(fast.weights, plain.weights)
    torch.testing.assert_close(fast.memory["prototypes"], plain.memory["prototypes"])


def test_a_loaded_fedproc_model_still_scales_its_features(tmp_path):
    spec = small(method="fedproc", train={"rounds": 2, "steps": 1})
    result = fedcore.run(spec, tmp_path)
    test = start(spec).server.federation.test
    features, logits = fedcore.load_model(tmp_path)(test.source.take(torch.from_numpy(test.rows)))
    torch.testing.assert_close(features.norm(dim=1), torch.ones(len(test)))
    loss = nn.functional.cross_entropy(logits, torch.from_numpy(test.labels))
    assert loss.item() == pytest.approx(result.history[-1]["loss"])


def test_fpl():
    points = [[1, 0], [1, 0.1], [0, 1], [0.1, 1], [-1, 0]]
    state = transparent([[p] for p in points], [[0]] * 4 + [[1]], {"name": "fpl", "tau": 1})
    assert len(job_of(state).losses) == 1
    state = played(state)
    memory, clusters = state.server.memory, np.array([[1, 0.05], [0.05, 1], [-1, 0]])
    np.testing.assert_allclose(memory["clusters"], clusters)
    assert memory["prototypes"][0].tolist() == pytest.approx([0.525, 0.525])
    scores = np.exp(clusters[:, 0] / np.linalg.norm(clusters, axis=1))
    expected = -np.log(scores[:2].sum() / scores.sum()) + (0.475**2 + 0.525**2) / 2
    term = job_of(state).losses[1]
    assert term(batch(features=(1, 0))).item() == pytest.approx(expected)
    assert term(batch(5, features=(1, 0))).item() == 0


def test_finch_keeps_the_coarsest_level_with_two_clusters():
    angles = torch.tensor([0, 1, 10, 11, 80, 81, 90, 91]).deg2rad()
    points = torch.stack([angles.cos(), angles.sin()], 1)
    torch.testing.assert_close(finch(points), points.view(2, 4, 2).mean(1))
    torch.testing.assert_close(finch(points[:2]), points[:2].mean(0, keepdim=True))


@pytest.mark.parametrize("method", ["fedproto", "fpl"])
def test_a_class_that_the_cohort_lacks_keeps_its_prototype(method):
    state = played(transparent([[[1, 2]], [[3, 4]]], [[0], [1]], method))
    server, (part,) = state.server, state.server.federation.spec.method.parts
    (fit,) = server.federation.trainer.fit([job_of(state)])
    update = part.report(Update(0, fit.delta, 1, fit.statistics), fit, state.client(0), server)
    step = Step(update.delta, update.statistics, update.side, 1, [update])
    assert part.merge(step, server).memory["prototypes"][:2].tolist() == [[1, 2], [3, 4]]


def test_the_prototype_loss_is_a_mean_over_the_batch_at_its_temperature():
    # The cosines are 1 and 0, so the logits are 2 and 0. The second label has no prototype.
    memory = {"prototypes": torch.eye(3), "known": torch.tensor([[True], [True], [False]])}
    features, labels = tensor((4, 0, 0), (4, 0, 0)), torch.tensor([0, 2])
    loss = prototype_loss(memory, 0.5, Batch(None, features, None, labels, None, {}))
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-2)) / 2)
