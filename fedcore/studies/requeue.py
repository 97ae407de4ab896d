"""Carries a Slurm job over into another slot, for as long as it makes progress.

A requeued job keeps its id and its place under the site's cap, and Snakemake sees it as still
running, so no retry is used. A job without progress is left to run into its time limit.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedcore.studies.slurm import ask, seconds_of

_MOST_MARGIN = 60  # seconds before the limit at which the job is requeued
_LONGEST_NAP = 600  # seconds; an administrator may change the limit meanwhile


@contextmanager
def requeued_at_limit(folders: list[Path]) -> Iterator[None]:
    """Requeue this Slurm job near its time limit, if these folders have got a new checkpoint."""
    job, done = os.environ.get("SLURM_JOB_ID"), threading.Event()
    if job:
        arguments = job, folders, _progress(folders), done
        threading.Thread(target=_watch, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(job: str, folders: list[Path], at_start: set[object], done: threading.Event) -> None:
    nap, warned = 0.0, False
    while not done.wait(nap):
        times = ask("squeue", "--noheader", "--jobs", job, "--format=%l %L").split()
        if len(times) != 2:  # the controller did not answer
            nap = 10
            continue
        limit, left = map(seconds_of, times)
        if limit is None:
            return
        margin = min(_MOST_MARGIN, limit / 6)
        nap = min(max(2, (left or 0) - margin), _LONGEST_NAP)
        if (left or 0) > margin:
            continue
        if _progress(folders) != at_start:
            _requeue(job)
            return
        if not warned:
            _say("No round has ended in this time slot. If none does, raise `max_runtime`.")
            warned = True


def _requeue(job: str) -> None:
    _say("The time slot is ending, so the job returns to the queue and will go on from there.")
    done = subprocess.run(["scontrol", "requeue", job], capture_output=True, text=True)
    if done.returncode:
        _say(f"Slurm refused that ({done.stderr.strip()}), so the next slot uses up a retry.")


def _progress(folders: list[Path]) -> set[object]:
    marks = set[object]()
    for folder in folders:
        with suppress(FileNotFoundError):  # a trial's folder goes when the trial ends
            for path in (*folder.glob("checkpoint.pt"), *folder.glob("*/checkpoint.pt")):
                marks.add((path, path.stat().st_mtime_ns))
        # A search rewrites its record when it resumes, so only a longer one is progress.
        marks.update((path, path.stat().st_size) for path in folder.glob("search.json"))
    return marks


def _say(text: str) -> None:
    print(text, file=sys.__stderr__, flush=True)  # the job's log, and not one run's
