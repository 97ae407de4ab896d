"""One whole run: set up or resume, play the rounds, and record the result."""

import math
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from fedcore.core.evaluator import Evaluator, Metrics, PerClient
from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.core.state import State, Storage
from fedcore.data.store import Store
from fedcore.evaluation import over_rounds
from fedcore.runs import provenance
from fedcore.runs.continuing import shorter_run
from fedcore.runs.kept import kept_of
from fedcore.runs.older_versions import refuse_older_run
from fedcore.runs.setup import Start, set_up
from fedcore.runs.stale import earlier_fault
from fedcore.simulation.checkpoint import MEMORIES, Checkpoints, History, StoredRun, claimed
from fedcore.simulation.rounds import play_round
from fedcore.training.device import choose_device
from fedcore.training.gpu_memory import explaining_lack_of_memory
from fedcore.training.numerics import fixed_numerics
from fedcore.util.errors import UserError
from fedcore.util.progress import OnRound


def execute(
    spec: Spec,
    out: Path | None,
    store: Store,
    device: str | None = None,
    threads: int | None = None,
    on_round: OnRound = lambda row: None,
    trainer: str = "auto",
    state_mb: float = Storage().megabytes,
    continues: bool = True,
) -> Result:
    """Train a run and return its result. With `out`, keep it there and go on from there."""
    chosen, threads = choose_device(device), threads or torch.get_num_threads()
    with ExitStack() as stack:
        numerics = stack.enter_context(fixed_numerics(chosen, threads))
        stack.enter_context(explaining_lack_of_memory("this run's models and updates"))
        if chosen.type == "cuda":
            torch.cuda.reset_peak_memory_stats(chosen)
        storage = Storage(out / MEMORIES if out else None, state_mb)
        with explaining_lack_of_memory("this run's data and model"):
            start = set_up(spec, store, chosen, threads, trainer, storage)
        federation = start.state.server.federation
        stack.enter_context(start.trainer.workers.started())
        evaluator = spec.procedure.evaluator(federation, start.order)

        checkpoints = shorter = None
        if out is not None:
            stack.enter_context(claimed(out))
            shorter = shorter_run(out, spec, start.fingerprint) if continues else None
            inspect = partial(_refuse_outdated, out, spec, start)
            checkpoints = Checkpoints(out, spec.name, start.fingerprint, inspect)
            if finished := checkpoints.finished():
                federation.vault.clear()  # a kill may have come between its last two steps
                return finished
            if shorter:
                checkpoints.go_on_from(shorter.stored)
        about = provenance.describe(start, threads)
        about |= federation.spec.dataset.provenance() | spec.model.provenance(store)
        about |= {"continued": shorter.note} if shorter else {}

        with evaluator.watching():
            state, history, diverged = _play_rounds(start.state, evaluator, checkpoints, on_round)
        about |= provenance.describe_computation(chosen, numerics) | evaluator.provenance()
        about["warnings"] += numerics.warnings() + start.trainer.fallbacks.warnings()
        scores = None if diverged else evaluator.final_scores(history)
        result = _result(spec, start, state.as_scored(), history, scores, about)
        if checkpoints:
            checkpoints.finish(state, result, kept_of(start, state, evaluator))
        return result


def _play_rounds(
    state: State, evaluator: Evaluator, checkpoints: Checkpoints | None, on_round: OnRound
) -> tuple[State, History, bool]:
    """Return the last state, a row for each round, and whether the run diverged."""
    history: History = []
    if checkpoints:  # resumed here, so that no caller keeps the stored state's vectors alive
        state, history, evaluator_memory = checkpoints.resume(state)
        evaluator.memory.update(evaluator_memory)
    federation, diverged = state.server.federation, False
    is_over = bool(history) and evaluator.should_stop  # a shorter run may have stopped early
    while not is_over:
        began = time.perf_counter()
        played = play_round(state, evaluator.wants_updates(state), evaluator.retired)
        scores = None if played.diverged else evaluator.score_round(state, played)
        counts = over_rounds.counts_of(played, state.server)
        state, diverged = played.state, scores is None

        row = {"round": state.server.round, "seconds": time.perf_counter() - began}
        row |= {"dropped": played.dropped, "accepted": played.accepted}
        if scores is not None:
            # These are plain floats, as a checkpoint that holds NumPy's cannot be loaded safely.
            row |= {name: float(value) for name, value in (counts | scores).items()}
            if federation.attackers and not math.isnan(played.attacker_share):
                row["attacker-share"] = played.attacker_share
            if federation.profiles:
                row["virtual-seconds"] = float(state.server.memory.get("clock", 0))
        history.append(row)

        is_last = state.server.round == federation.spec.train.rounds
        is_over = diverged or evaluator.should_stop or is_last
        if checkpoints and not is_over:
            checkpoints.save_if_due(state, history, evaluator.memory)
        federation.vault.sweep()
        on_round(row)
    return state, history, diverged


def _result(
    spec: Spec,
    start: Start,
    state: State,
    history: History,
    scores: tuple[Metrics, PerClient] | None,
    about: dict[str, Any],
) -> Result:
    """`scores` is what the evaluator concluded, or None for a run that diverged."""
    metrics, per_client = scores or ({}, {})
    if scores:
        metrics |= over_rounds.totals(history, spec) | spec.privacy.spent(state.server)
        about["warnings"] += _warnings(spec, history, metrics)
    sizes = dict(zip(start.order, map(len, state.server.federation.everyone), strict=True))
    return Result(
        name=spec.name,
        spec=spec.to_dict(),
        status="completed" if scores else "diverged",
        metrics=metrics,
        history=history,
        client_sizes=[sizes[client] for client in sorted(sizes)],
        weights_sha256=provenance.weights_digest(state),
        provenance=about,
        per_client=per_client,
        client_names=list(start.client_names),
    )


def _warnings(spec: Spec, history: History, metrics: Metrics) -> list[str]:
    warnings = [
        f"The metric {metric.name} has no finite value on these samples."
        for metric in spec.metrics
        if metric.name not in metrics
    ]
    warnings += over_rounds.warnings_about(history, spec)
    # A Poisson sample may be empty, which is no fault of the rule.
    asked = [row for row in history if row.get("download-bytes") != 0]
    if idle := sum(not row["accepted"] for row in asked):
        # The count is in words, so that the seeds of a table's cell share one footnote.
        words = "most" if 2 * idle > len(history) else "some"
        words = "any of the" if idle == len(history) else words
        warnings.append(f"The rule accepted no update in {words} rounds.")
    return warnings


def _refuse_outdated(folder: Path, spec: Spec, start: Start, stored: StoredRun) -> None:
    """Raise a UserError if the folder holds this spec's run from before a correction."""
    if stored.name != spec.name:
        refuse_older_run(folder, spec, stored.name)
    elif stored.is_from_earlier_engine:
        own_spec = start.state.server.federation.spec
        if fault := earlier_fault(own_spec, start.trainer.network, stored.backend):
            raise UserError(
                f"{folder}: holds a stale run, as an earlier fedcore {fault}. Nothing in it was "
                "touched. Choose another folder, or delete this one to train it again"
            )
