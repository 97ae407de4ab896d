"""Measures what a training step costs on the GPU, and times the benchmark's workloads."""

import os
import time
from dataclasses import replace
from statistics import median
from unittest import mock

import torch

from benchmarks.workloads import WORKLOADS
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.runs.runner import Runner
from fedcore.runs.setup import set_up
from fedcore.simulation.cohort import choose_cohort
from fedcore.simulation.rounds import play_round
from fedcore.training.cuda_graphs import FEWEST_STEPS
from fedcore.training.numerics import FAST_VARIABLE, fixed_numerics
from gpu_check.cases import TEXT, Given
from gpu_check.counting import Counts, counting
from gpu_check.runs import require, without_graphs
from gpu_check.stand_ins import StandInStore

_CIFAR = {"dataset": "cifar-10", "partition": {"name": "iid", "clients": 10}}
_SMALL_BATCH = {"train": {"batch_size": 16}}
STEPS: dict[str, Given] = {
    "simple-cnn": _CIFAR,
    "simple-cnn with fedproto": _CIFAR | {"method": "fedproto"},
    "simple-cnn with moon": _CIFAR | {"method": "moon"},
    "cnn": _CIFAR | {"model": "cnn"},
    "resnet-18": overlay(_CIFAR, _SMALL_BATCH, {"model": "resnet-18", "partition": {"clients": 2}}),
    "resnet-50": overlay(_CIFAR, {"model": "resnet-50", "partition": {"clients": 1}}),
    "bert-tiny": TEXT | {"partition": {"name": "iid", "clients": 1}},
}
TIMED_WORKLOADS = ("A", "B")  # the others need real data, or long on the pretend GPU
_TIMED_STEPS = 40


def step_cost(given: Given, store: StandInStore, timed: bool) -> tuple[Counts, float | None]:
    """The counts and the seconds for one step of all clients. Untimed, the batches are tiny."""
    batch_size = given.get("train", {}).get("batch_size", 64) if timed else 2
    train = {"rounds": 2, "steps": 1, "batch_size": batch_size, "lr": 1e-3}
    spec, device = resolve(overlay(given, {"train": train})), torch.device("cuda")
    with fixed_numerics(device, torch.get_num_threads()):
        state = set_up(
            spec, replace(store, samples=(max(100, 2 * spec.participants * batch_size), 40)), device
        ).state
        state = play_round(state).state  # some methods add their losses only in the second round
        trainer = state.server.federation.trainer
        clients = max(choose_cohort(state, retired=()).trainers, key=len)
        jobs = [spec.method.plan(client, state.server.as_received(client)) for client in clients]

        def train_for(steps: int) -> float:
            began = time.perf_counter()
            batches = steps * (2 if jobs[0].rule and jobs[0].rule.pairs else 1)
            trainer.fit([job.trained_with(steps=batches) for job in jobs])
            torch.cuda.synchronize()
            return time.perf_counter() - began

        # The difference leaves out what a fit does only once.
        with counting() as one:
            train_for(1)
        with counting() as two:
            train_for(2)
        seconds = None
        if timed:
            few = min(train_for(FEWEST_STEPS) for _ in range(2))
            seconds = (train_for(FEWEST_STEPS + _TIMED_STEPS) - few) / _TIMED_STEPS
    return Counts(two.operations - one.operations, two.reads - one.reads), seconds


def describe_step(name: str, store: StandInStore, timed: bool) -> str:
    counts, seconds = step_cost(STEPS[name], store, timed)
    text = f"{counts.operations} operations, {counts.reads} reads back to the host"
    if seconds is None:
        return text
    with without_graphs():
        _, plain_seconds = step_cost(STEPS[name], store, timed)
    return f"{text}, {1000 * seconds:.2f} ms, {1000 * plain_seconds:.2f} ms without graphs"


def time_workload(name: str, store: StandInStore, full_size: bool) -> str:
    """Seconds a round, without the first round, on generated images of Fashion-MNIST's shape."""
    given = WORKLOADS[name]
    if not full_size:
        given = overlay(given, {"train": {"rounds": 2, "steps": 1}})
    store = replace(store, samples=None if full_size else (10_000, 100))

    def seconds(device: str, fast: bool = False) -> float:
        with mock.patch.dict(os.environ, {FAST_VARIABLE: str(int(fast))}):
            result = Runner(store, device).run(resolve(given), None)
        require(result.status == "completed", f"the run on {device} diverged")
        return median(row["seconds"] for row in result.history[1:])

    with without_graphs():
        plain_seconds = seconds("cuda")
    return (
        f"{seconds('cuda'):.3g} s a round, {plain_seconds:.3g} s without graphs, "
        f"{seconds('cuda', fast=True):.3g} s with {FAST_VARIABLE}=1, "
        f"{seconds('cpu'):.3g} s on the CPU"
    )
