"""One whole run: set up or resume, play the rounds, and record the result."""

import math
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

import torch

from fedcore.core.evaluator import Evaluator
from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.core.state import State, Storage
from fedcore.data.store import Store
from fedcore.evaluation.per_client import PerClientEvaluator
from fedcore.evaluation.shared_test import SharedTestEvaluator
from fedcore.runs import provenance
from fedcore.runs.setup import set_up
from fedcore.simulation.checkpoint import MEMORIES, Checkpoints, History, claimed
from fedcore.simulation.rounds import play_round
from fedcore.training.device import choose_device
from fedcore.training.gpu_memory import explaining_lack_of_memory
from fedcore.training.numerics import fixed_numerics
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
) -> Result:
    chosen, threads = choose_device(device), threads or torch.get_num_threads()
    with ExitStack() as stack:
        numerics = stack.enter_context(fixed_numerics(chosen, threads))
        stack.enter_context(explaining_lack_of_memory("this run's models and updates"))
        if chosen.type == "cuda":
            torch.cuda.reset_peak_memory_stats(chosen)
        storage = Storage(out and out / MEMORIES, state_mb)
        with explaining_lack_of_memory("this run's data and model"):
            start = set_up(spec, store, chosen, threads, trainer, storage)
        state, checkpoints, federation = start.state, None, start.state.server.federation
        stack.enter_context(federation.trainer.workers.started())
        judge = (
            PerClientEvaluator(federation, start.order)
            if spec.scores_clients
            else SharedTestEvaluator(federation)
        )
        history: History = []
        if out is not None:
            stack.enter_context(claimed(out))
            checkpoints = Checkpoints(out, spec, start.fingerprint)
            if finished := checkpoints.finished():
                federation.vault.clear()  # a kill may have come between its last two steps
                return finished
            state, history, judged = checkpoints.resume(state)
            judge.memory.update(judged)
        about = provenance.describe(start, threads)
        about |= federation.spec.dataset.provenance() | spec.model.provenance(store)

        stack.enter_context(judge.watching())
        over = diverged = False
        while not over:
            state, row, diverged = _timed_round(state, judge)
            history.append(row)
            over = diverged or judge.satisfied or state.server.round == spec.train.rounds
            if checkpoints and not over:
                checkpoints.save_if_due(state, history, judge.memory)
            federation.vault.sweep()
            on_round(row)

        if idle := sum(not row["accepted"] for row in history) * (not diverged):
            about["warnings"].append(
                f"The rule accepted no update in {_some(idle, history)} rounds."
            )
        metrics, per_client = ({}, {}) if diverged else judge.conclude(history)
        if not diverged:
            metrics |= spec.privacy.guarantee(spec)
            if all("attacker-share" in row for row in history):
                # A rule is judged on every round, not on how it ended.
                metrics["attacker-share"] = fmean(row["attacker-share"] for row in history)
            if federation.profiles:
                metrics["virtual-seconds"] = history[-1]["virtual-seconds"]
        about |= provenance.describe_computation(chosen, numerics)
        about["warnings"] += numerics.warnings() + federation.trainer.fallbacks.warnings()
        sizes = dict(zip(start.order, map(len, federation.everyone), strict=True))
        result = Result(
            name=spec.name,
            spec=spec.to_dict(),
            status="diverged" if diverged else "completed",
            metrics=metrics,
            history=history,
            client_sizes=[sizes[client] for client in sorted(sizes)],
            weights_sha256=provenance.weights_digest(state),
            provenance=about,
            per_client=per_client,
        )
        if checkpoints:
            checkpoints.finish(state, result)
        return result


def _some(count: int, history: History) -> str:
    """In words, so that the seeds of a table's cell share one footnote."""
    return "any of the" if count == len(history) else "most" if 2 * count > len(history) else "some"


def _timed_round(state: State, judge: Evaluator) -> tuple[State, dict[str, float], bool]:
    began = time.perf_counter()
    played = play_round(state, judge.wants_updates(state), judge.retired)
    server = played.state.server
    metrics = None if played.diverged else judge.review(state, played)
    if metrics and server.federation.attackers and not math.isnan(played.attacker_share):
        metrics["attacker-share"] = played.attacker_share
    if metrics and server.federation.profiles:
        metrics["virtual-seconds"] = float(server.memory.get("clock", 0))
    row = {"round": server.round, "seconds": time.perf_counter() - began}
    row |= {"dropped": played.dropped, "accepted": played.accepted}
    # Plain floats, as a checkpoint that holds NumPy's cannot be loaded safely.
    row |= {name: float(value) for name, value in (metrics or {}).items()}
    return played.state, row, metrics is None
