"""Trains jobs that have several phases. The same phase of all clients runs together."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from fedcore.core.job import Fit, Job

FitOnce = Callable[[Sequence[Job]], list[Fit]]


def fit_in_phases(jobs: Sequence[Job], fit_once: FitOnce) -> list[Fit]:
    """Train each job's `first` phase, then the job, and then whatever its `then` gives."""
    if not any(job.first or job.then for job in jobs):
        return fit_once(jobs)
    firsts = _fit_those_given([job.first for job in jobs], fit_once)
    started = [
        replace(job, weights=first.weights, statistics=first.statistics) if first else job
        for job, first in zip(jobs, firsts, strict=True)
    ]
    fits = fit_once(started)
    later = _fit_those_given(
        [fit.job.then(fit) if fit.job.then else None for fit in fits], fit_once
    )
    # The update is measured from the weights that the job was given.
    return [
        replace(last or fit, job=job, first=first)
        for job, first, fit, last in zip(jobs, firsts, fits, later, strict=True)
    ]


def _fit_those_given(jobs: list[Job | None], fit_once: FitOnce) -> list[Fit | None]:
    fits = iter(fit_in_phases([job for job in jobs if job], fit_once))
    return [next(fits) if job else None for job in jobs]
