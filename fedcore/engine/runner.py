"""One whole run: set up or resume, play the rounds, and record the result."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from fedcore.data.store import Store
from fedcore.engine import provenance
from fedcore.engine.checkpoint import Checkpoints, History, claimed
from fedcore.engine.rounds import Round, play_round
from fedcore.engine.setup import choose_device, set_up
from fedcore.engine.state import State
from fedcore.evaluation import contribution
from fedcore.evaluation.accuracy import evaluate, summarise
from fedcore.result import Result
from fedcore.spec import Spec

OnRound = Callable[[dict[str, float]], None]


def execute(
    spec: Spec,
    out: Path | None,
    store: Store,
    device: str | None = None,
    threads: int | None = None,
    on_round: OnRound = lambda row: None,
    trainer: str = "auto",
) -> Result:
    chosen, threads = choose_device(device), threads or torch.get_num_threads()
    with ExitStack() as stack:
        stack.enter_context(_repeatable(threads))
        start = set_up(spec, store, chosen, threads, trainer)
        stack.enter_context(start.state.server.federation.trainer.workers.started())
        state, checkpoints = start.state, None
        history: History = []
        if out is not None:
            stack.enter_context(claimed(out))
            checkpoints = Checkpoints(out, spec, start.fingerprint)
            if finished := checkpoints.finished():
                return finished
            state, history = checkpoints.resume(state)
        about = provenance.describe(start, threads)

        diverged, measured = False, contribution.Contributions({}, {})
        while state.server.round < spec.train.rounds and not diverged:
            last, before = state.server.round + 1 == spec.train.rounds, state.server
            played, row, diverged = _timed_round(state, last and contribution.wanted(spec))
            state = played.state
            history.append(row)
            if played.updates and not diverged:
                measured = contribution.contributions(before, played)
            if checkpoints and not (diverged or last):
                checkpoints.save_if_due(state, history)
            on_round(row)

        if idle := sum(not row["accepted"] for row in history) * (not diverged):
            about["warnings"].append(
                f"The rule accepted no update in {_some(idle, history)} rounds."
            )
        result = Result(
            name=spec.name,
            spec=spec.to_dict(),
            status="diverged" if diverged else "completed",
            metrics={} if diverged else summarise(history) | measured.metrics,
            history=history,
            client_sizes=[len(samples) for samples in state.server.federation.clients],
            weights_sha256=provenance.weights_digest(state.server),
            provenance=about,
            per_client=measured.per_client,
        )
        if checkpoints:
            checkpoints.finish(state, result)
        return result


def _some(count: int, history: History) -> str:
    """In words, so that the seeds of a table's cell share one footnote."""
    return "any of the" if count == len(history) else "most" if 2 * count > len(history) else "some"


def _timed_round(state: State, keep_updates: bool) -> tuple[Round, dict[str, float], bool]:
    began = time.perf_counter()
    played = play_round(state, keep_updates)
    server = played.state.server
    metrics = None if played.diverged else evaluate(server)
    if metrics and server.federation.attackers:
        metrics["attacker-share"] = played.attacker_share
    row = {"round": server.round, "seconds": time.perf_counter() - began}
    row |= {"dropped": played.dropped, "accepted": played.accepted}
    # Plain floats, as a checkpoint that holds NumPy's cannot be loaded safely.
    row |= {name: float(value) for name, value in (metrics or {}).items()}
    return played, row, metrics is None


@contextmanager
def _repeatable(threads: int) -> Iterator[None]:
    """Fix what torch's numbers depend on, and give a Python caller its own settings back."""
    cudnn = torch.backends.cudnn
    before = torch.get_num_threads(), cudnn.deterministic, cudnn.benchmark
    torch.set_num_threads(threads)
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before[0])
        cudnn.deterministic, cudnn.benchmark = before[1:]
