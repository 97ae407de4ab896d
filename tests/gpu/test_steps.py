"""What a training step asks of a GPU: its operations, its reads, and what a graph may replay."""

import functools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.training import cuda_graphs
from fedcore.training.local_loop import _Training
from gpu_check import graphs, speed
from gpu_check.cases import all_cases
from gpu_check.pretend import pretend_gpus
from gpu_check.pretend.modes import tensors_in
from gpu_check.runs import run, without_graphs
from gpu_check.stand_ins import StandInStore
from tests.helpers import LANGUAGE_METHODS, METHODS, NORMALISED, suited

CASES = {case.name: case for case in all_cases()}
MODELS = [name for name in CASES if name.startswith("model ")]
# KD3A has a client for each domain. COPA has a network of its own, which trains one client at a
# time, with a head for each other client.
APART = ["copa-da", "copa-dg", "kd3a"]
TOGETHER = [name for name in METHODS if name not in APART]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return StandInStore(tmp_path_factory.mktemp("cache"), samples=(200, 40))


def counts_of(given, store):
    with pretend_gpus():
        return speed.step_cost(given, store, timed=False)[0]


def in_cohort(method, clients):
    train = {"sample_rate": 1, "clip": None, "drop_last": True}
    model = NORMALISED if method == "fedbn" else "simple-cnn"
    given = suited(method, model=model, train=train)
    if given.get("protocol") == "pfl":
        given["train"]["unseen"] = 0
    return given | {"partition": {"name": "iid", "clients": clients}}


@functools.cache
def fedavg_operations(clients, store):
    return counts_of(in_cohort("fedavg", clients), store).operations


def test_fedavgs_operations_do_not_grow_with_the_cohort(store):
    # Seven layers need a product each forwards, and at least one each backwards.
    assert 14 < fedavg_operations(2, store) == fedavg_operations(20, store)


@pytest.mark.slow
@pytest.mark.parametrize("clients", [2, 20])
@pytest.mark.parametrize("method", TOGETHER)
def test_a_methods_step_is_within_two_and_a_half_of_fedavgs(method, clients, store):
    given = in_cohort(method, clients)
    if method == "pfedme":  # it takes several steps on a batch, and the bound is for each
        given["method"] = {"name": method, "inner_steps": 1}
    counts = counts_of(given, store)
    assert counts.reads == 0
    gradients = 2 if method in ("fedsam", "per-fedavg", "apfl") else 1  # the bound is for each
    assert 14 < counts.operations / gradients <= 2.5 * fedavg_operations(clients, store)


@pytest.mark.slow
@pytest.mark.parametrize("method", [*LANGUAGE_METHODS, *APART])
def test_a_step_of_the_other_methods_reads_nothing_back(method, store):
    counts = counts_of(CASES[f"method {method}"].given, store)
    assert counts.operations > 14 and counts.reads == 0


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_a_models_step_reads_nothing_back(model, store):
    counts = counts_of(CASES[model].given, store)
    # A pretrained language model is cut to its batch's texts, which saves more than the reads cost.
    assert counts.operations > 5 and (counts.reads > 0) == (model == "model causal-lm")


@pytest.mark.parametrize(
    "model", ["cnn", pytest.param({"name": "resnet-18", "size": 8}, marks=pytest.mark.slow)]
)
def test_a_convolutional_cohort_trains_as_one_model(model, store):
    two, four = (counts_of(in_cohort("fedavg", k) | {"model": model}, store) for k in (2, 4))
    assert two == four


@pytest.mark.slow
def test_a_step_can_be_timed(store, monkeypatch):
    monkeypatch.setattr(speed, "_TIMED_STEPS", 3)
    with pretend_gpus():
        assert " ms without graphs" in speed.describe_step("simple-cnn", store, timed=True)


class Trace(TorchDispatchMode):
    """Notes each operation with its constants, and which of the earlier buffers it uses."""

    def __init__(self, batch):
        super().__init__()
        self.operations, self.kept = [], []
        self.names = {id(t.untyped_storage()): f"batch {k}" for k, t in enumerate(batch.tensors)}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operations.append((func, self.described([args, sorted((kwargs or {}).items())])))
        result = func(*args, **(kwargs or {}))
        for tensor in tensors_in([result]):
            self.kept.append(tensor.untyped_storage())  # so that no id is used twice
            self.names.setdefault(id(self.kept[-1]), f"result {len(self.kept)}")
        return result

    def described(self, value):
        if isinstance(value, list | tuple):
            return list(map(self.described, value))
        if not isinstance(value, torch.Tensor):
            return value
        if name := self.names.get(id(value.untyped_storage())):
            return name, value.shape
        is_number = not value.ndim and not value.untyped_storage().resizable()
        return value.item() if is_number else (value.data_ptr(), value.shape, value.stride())


CAPTURED = {
    **{method: in_cohort(method, 3) for method in ("fedavg", "moon", "fedproto", "pfedme")},
    "cnn with adam": in_cohort("fedprox", 3) | {"model": NORMALISED},
    "tiny-transformer": CASES["method fedit"].given,
}


def eight_steps(name):
    given, train = CAPTURED[name], {"rounds": 2, "steps": 8, "batch_size": 4, "drop_last": True}
    if name.endswith("adam"):
        train |= {"optimizer": "adam", "lr": 1e-3, "clip": 0.1}
    return resolve(overlay(given, {"train": train}))


@pytest.mark.slow
@pytest.mark.parametrize("name", CAPTURED)
def test_every_step_uses_the_same_operations_and_buffers(name, store, monkeypatch):
    traces, take_step = {}, _Training.take_step

    def traced(self, batch):
        with Trace(batch) as trace:
            take_step(self, batch)
        traces.setdefault(self, []).append(trace.operations)

    monkeypatch.setattr(_Training, "take_step", traced)
    with pretend_gpus(), without_graphs():
        run(eight_steps(name), store, "cuda")
    repeated = [steps[1:] for steps in traces.values() if len(steps) == 8]  # the first makes views
    assert repeated and all(step == steps[0] for steps in repeated for step in steps)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "fedavg" else pytest.mark.slow) for n in CAPTURED]
)
def test_replayed_steps_end_on_the_same_weights(name, store, monkeypatch):
    replays, replay = [], cuda_graphs._Captured.replay
    monkeypatch.setattr(cuda_graphs._Captured, "replay", lambda *a: replays.append(replay(*a)))
    with pretend_gpus():
        found = run(eight_steps(name), store, "cuda").result
        count = len(replays)
        with without_graphs():
            expected = run(eight_steps(name), store, "cuda").result
    assert len(replays) == count >= 2 * 8  # in each round, the check and the seven later steps
    assert found.weights_sha256 == expected.weights_sha256
    assert found.provenance["warnings"] == expected.provenance["warnings"]


@pytest.mark.parametrize("fault", graphs.FAULTS)
def test_a_step_that_cannot_be_replayed_is_taken_without_a_graph(fault, store):
    with pretend_gpus():
        # The check raises an error unless the run warns of this fault.
        assert graphs.check_fallback(fault, store) == "went on without them"
