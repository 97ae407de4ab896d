"""Which runs share a job, and what each job asks for."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fedcore.studies.estimates import Estimate
from fedcore.studies.settings import Preset, Settings
from fedcore.util.grouping import balanced, grouped

WORTH_A_GPU_SECONDS = 300  # a run that one core finishes sooner stays on the CPU
# Short runs are gathered until they take about this long, which outweighs a job's start.
_CLUSTER_SECONDS, _WORKSTATION_SECONDS = 1200.0, 120.0
_START_MINUTES = 5
_TIME_MARGIN = 2
_MEMORY_MARGIN = 1.25


class Machine(NamedTuple):
    """Where the jobs run."""

    cluster: bool
    gpus: int  # the most that one job may ask of a cluster, or all of a workstation's
    cores: int = 1  # of a workstation


@dataclass(frozen=True)
class Job:
    """One of Snakemake's jobs: its runs, and the resources that it asks for."""

    lanes: list[list[str]]  # the lanes run side by side, and each lane's runs one after another
    gpus: int
    threads: int
    seconds: float  # expected
    minutes: int  # to ask for, before any limit
    memory_mb: int

    @property
    def runs(self) -> list[str]:
        return [run for lane in self.lanes for run in lane]


@dataclass(frozen=True)
class Packer:
    """Groups runs into jobs, from an estimate of each run's time and memory."""

    settings: Settings
    preset: Preset
    machine: Machine
    estimates: Mapping[str, Estimate]

    def pack(self, groups: Mapping[str, Hashable]) -> list[Job]:
        """Return jobs for these runs. Only runs of the same group may share one."""
        alike = grouped(sorted(groups), lambda run: (groups[run], self._per_gpu(run)))
        return [job for runs in alike.values() for job in self._jobs(runs)]

    def job(self, runs: list[str]) -> Job:
        """Return one job for all of these runs, which want the same kind of device."""
        per_gpu = self._per_gpu(runs[0])
        lanes = balanced(runs, self._seconds, min(len(runs), self._width(per_gpu)))
        gpus = math.ceil(len(lanes) / per_gpu) if per_gpu else 0
        seconds = max(sum(map(self._seconds, lane)) for lane in lanes)
        memory = sum(max(map(self._memory_mb, lane)) for lane in lanes)
        threads = len(lanes) * self.settings.threads
        if gpus and not self.machine.cluster:  # or a lack of cores would leave a GPU idle
            threads = min(threads, max(1, self.machine.cores // self.machine.gpus))
        return Job(
            lanes=lanes,
            gpus=gpus,
            threads=threads,
            seconds=seconds,
            minutes=self.preset.runtime or math.ceil(_START_MINUTES + _TIME_MARGIN * seconds / 60),
            memory_mb=memory,
        )

    def _jobs(self, runs: list[str]) -> list[Job]:
        width = self._width(self._per_gpu(runs[0]))
        if most := self.settings.runs_per_job or self.preset.runs_per_job:
            count = math.ceil(len(runs) / most)
            return [self.job(runs[start::count]) for start in range(count)]

        # Runs of about equal length go together, so that no lane waits long for another.
        enough = width * (_CLUSTER_SECONDS if self.machine.cluster else _WORKSTATION_SECONDS)
        if self._per_gpu(runs[0]) and not self.machine.cluster:  # every GPU should get a share
            enough = min(enough, sum(map(self._seconds, runs)) / self.machine.gpus)
        jobs, gathered, seconds = [], [], 0.0
        for run in sorted(runs, key=self._seconds, reverse=True):
            gathered.append(run)
            seconds += self._seconds(run)
            if seconds >= enough and len(gathered) >= width:
                jobs.append(self.job(gathered))
                gathered, seconds = [], 0.0
        if gathered:
            jobs.append(self.job(gathered))
        return jobs

    def _per_gpu(self, run: str) -> int:
        """Return how many runs like this one share a GPU, or 0 if it trains on the CPU."""
        estimate = self.estimates[run]
        if not (self.machine.gpus and wants_gpu(estimate, self.settings)):
            return 0
        return 1 if estimate.fills_a_gpu else self.settings.runs_per_gpu

    def _width(self, per_gpu: int) -> int:
        """Return how many runs a job trains at once. On a workstation a job takes one GPU."""
        return max(1, per_gpu * (self.machine.gpus if self.machine.cluster else 1))

    def _seconds(self, run: str) -> float:
        estimate = self.estimates[run]
        return estimate.gpu_seconds if self._per_gpu(run) else estimate.cpu_seconds

    def _memory_mb(self, run: str) -> int:
        estimate = self.estimates[run]
        needed = estimate.gpu_memory_mb if self._per_gpu(run) else estimate.cpu_memory_mb
        return self.preset.mem_mb or 500 * math.ceil(_MEMORY_MARGIN * needed / 500)


def wants_gpu(estimate: Estimate, settings: Settings) -> bool:
    if settings.device != "auto":
        return settings.device == "cuda"
    return estimate.cpu_seconds > max(WORTH_A_GPU_SECONDS, 3 * estimate.gpu_seconds)
