"""Says how many of a call's runs are done and how long the rest may take, and what was built."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from fedcore.studies import paths
from fedcore.studies.plan import Plan
from fedcore.studies.states import state_of

_LOCAL_SECONDS, _CLUSTER_SECONDS = 15, 120  # between two looks at the results


class Progress:
    def __init__(self, plan: Plan, costs: Mapping[str, float]) -> None:
        """`costs` has an estimate for each run that this call trains, in any unit."""
        self._plan, self._costs, self._began = plan, costs, time.time()
        self._left, self._folder = set(costs), Path.cwd()

    def show_while_running(self, on_cluster: bool) -> None:
        seconds = _CLUSTER_SECONDS if on_cluster else _LOCAL_SECONDS
        if self._costs:
            print(f"Runs to train: {len(self._costs)}.", file=sys.stderr)
            threading.Thread(target=self._watch, args=(seconds,), daemon=True).start()

    def _watch(self, seconds: float) -> None:
        while self._left:
            time.sleep(seconds)
            if done := set(filter(self._is_new, map(paths.result, self._left))):
                self.note_done({path.parent.name for path in done})
                print(self.line(time.time() - self._began), file=sys.stderr, flush=True)

    def note_done(self, runs: set[str]) -> None:
        self._left = self._left - runs

    def line(self, elapsed: float) -> str:
        """Say how far the training is. The time left assumes the pace so far."""
        total, left = sum(self._costs.values()), sum(self._costs[run] for run in self._left)
        done = f"{len(self._costs) - len(self._left)} of {len(self._costs)} runs done"
        if not self._left:
            return f"{done} in {duration(elapsed)}. The tables and figures come next."
        return f"{done}, and about {duration(elapsed * left / (total - left))} left."

    def closing_lines(self, outputs: list[str]) -> Iterator[str]:
        """Say what this call has built, what to open first, and what has failed."""
        tables = [name for name in outputs if self._is_new(Path(f"{name}.md"))]
        figures = [name for name in outputs if self._is_new(Path(f"{name}.png"))]
        kinds = {"table": len(tables), "figure": len(figures)}
        if counts := [f"{n} {kind}{'s' if n > 1 else ''}" for kind, n in kinds.items() if n]:
            first = f"{tables[0]}.md" if tables else f"{figures[0]}.png"
            first = paths.SUMMARY_PAGE if self._is_new(Path(paths.SUMMARY_PAGE)) else first
            yield (
                f"Built {' and '.join(counts)}. Open {first} first, or run "
                "`snakemake --report` for report.html, which has everything."
            )
        states = (state_of(self._plan.runs[run]) for run in self._left)
        if logs := sorted({str(log) for state, log in states if state == "failed"}):
            yield f"Some runs have failed. See {logs[0]}, or `fedcore status` for all their logs."

    def _is_new(self, path: Path) -> bool:
        path = self._folder / path
        return path.exists() and path.stat().st_mtime >= self._began


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):g} {unit}"
    return f"{seconds:.0f} s"
