"""Estimates how long a run would take on this machine, by timing a little of its real work."""

import time
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch

from fedcore.core.language import problems_in
from fedcore.core.spec import Spec
from fedcore.core.state import State
from fedcore.core.trainer import Prompt
from fedcore.evaluation.client_scores import score_clients
from fedcore.runs.runner import Runner
from fedcore.runs.setup import set_up
from fedcore.simulation.rounds import play_round
from fedcore.training.device import choose_device

_MOMENT = 0.4  # seconds
_SCORED = 500  # samples
_WRITTEN = 32  # texts


def seconds_of(spec: Spec, runner: Runner) -> float:
    """Return the time of all rounds, which is an upper bound if the run may stop early."""
    threads = runner.threads or 1
    torch.set_num_threads(threads)
    device = choose_device("cpu" if runner.device == "cpu" else "auto")
    start = set_up(spec, runner.store, device, threads, runner.trainer)
    state, batches = start.state, start.trainer.backend.batches
    federation, train = state.server.federation, spec.train
    holders = [federation.pooled] if federation.pooled else federation.clients
    steps = fmean(state.server.job(samples).steps for samples in holders)
    with start.trainer.workers.started():
        round = _round(state, steps, batches)
        scoring = _scoring(state, batches)
    every = train.eval_every or (train.rounds if spec.procedure.writes_text else 1)
    return train.rounds * (round + scoring / every)


def _round(state: State, steps: float, batches: bool) -> float:
    """Estimate one round's seconds from a few clients and steps."""
    federation = state.server.federation
    spec = federation.spec
    cohort = 1 if federation.pooled else spec.cohort_size

    def timed(clients: int, taken: int | None) -> float:
        train = spec.train if taken is None else replace(spec.train, steps=taken)
        short = replace(federation, spec=replace(spec, train=train))
        models = [replace(m, server=replace(m.server, federation=short)) for m in state.models]
        left_out = range(clients, spec.participants) if clients < cohort else ()
        began = time.perf_counter()
        play_round(State.joined(models), retired=left_out)
        return time.perf_counter() - began

    clients = cohort if batches else 1
    one = timed(clients, 1)
    one = timed(clients, 1) if one < 5 * _MOMENT else one  # the first call warms up
    if one * steps * cohort / clients < 2 * _MOMENT:
        return timed(cohort, None)
    taken = int(min(steps, max(3, _MOMENT / one)))
    each = one  # the seconds of every further step
    if taken > 1 and one < 5 * _MOMENT:
        each = max(0, timed(clients, taken) - one) / (taken - 1)
    return (one + each * (steps - 1)) * cohort / clients


def _scoring(state: State, batches: bool) -> float:
    """Estimate one evaluation's seconds from a few of its samples."""
    federation, began = state.server.federation, time.perf_counter()
    if federation.spec.procedure.writes_text:
        problems = problems_in(federation.test)[:_WRITTEN]
        state.server.write([Prompt(problem.question) for problem in problems])
        return (time.perf_counter() - began) * len(federation.test) / len(problems)
    if not federation.tests:
        rows = np.arange(min(len(federation.test), _SCORED if batches else 16))
        federation.trainer.predict([state.server.query(federation.test.subset(rows))])
        return (time.perf_counter() - began) * len(federation.test) / len(rows)
    splits = {"validation": federation.validation, "test": federation.tests}
    sizes = np.cumsum([len(v) + len(t) for v, t in zip(*splits.values(), strict=True)])
    count = int(np.searchsorted(sizes, min(sizes[-1], _SCORED / 4))) + 1
    score_clients(state, list(range(count)), splits)
    return float((time.perf_counter() - began) * sizes[-1] / sizes[count - 1])
