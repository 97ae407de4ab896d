"""The jobs of one call: the runs that are left, packed for the machine, and each job's request."""

import functools
import json
import math
import subprocess
import sys
from dataclasses import asdict, dataclass
from typing import Self

from fedcore.core.dataset import Dataset
from fedcore.runs.search_space import candidates
from fedcore.studies import paths, slurm
from fedcore.studies.call import Call
from fedcore.studies.estimates import Estimate, estimate, prepared_mb, preparing_mb
from fedcore.studies.jobs import Job, Machine, Packer, wants_gpu
from fedcore.studies.plan import Plan
from fedcore.util.files import digest, to_json, write_text

# Datasets whose arrays are larger than this are no work for a login node.
LARGE_TO_PREPARE_MB, LARGE_TO_PARTITION_MB = 100, 500
_PREPARING_MINUTES = 60


@dataclass(frozen=True)
class Request:
    """All that a rule needs to know of one job. A cluster job reads it from disk."""

    arguments: list[str]  # of `fedcore step`
    threads: int
    minutes: int
    most_minutes: int
    memory_mb: int
    resources: slurm.Resources

    @classmethod
    def load(cls, rule: str, name: str) -> Self:
        return cls(**json.loads(paths.request(rule, name).read_bytes()))

    def resource(self, name: str, attempt: int) -> int | str | None:
        """Each retry doubles the memory and the time, but the time never passes its limit."""
        if name == "mem_mb":
            return self.memory_mb * 2 ** (attempt - 1)
        if name == "runtime":
            return min(self.minutes * 2 ** (attempt - 1), self.most_minutes)
        return self.resources.get(name)


class Schedule:
    """Decides which runs to train in this call, which share a job, and what each job asks for."""

    def __init__(self, plan: Plan, call: Call) -> None:
        self.plan, self.call, settings = plan, call, plan.settings
        self.forced = set() if settings.partial else set(filter(self._is_forced, plan.runs))
        self.left = set() if settings.partial else plan.pending | self.forced  # the runs to train
        searches = {plan.runs[run].search.name for run in self.left if plan.runs[run].tune}
        self.searches = set(filter(self._must_search, searches))
        self.estimates = {run: estimate(plan.runs[run], settings.state_mb) for run in self.left}
        self.device_notes = ""  # why a GPU of this workstation cannot be used
        self.device_error = ""
        self.machine = self._machine()
        packer = Packer(settings, plan.preset, self.machine, self.estimates)
        self.jobs = packer.pack({run: self._group(run) for run in self.left})
        # The token keeps an earlier call's marker from passing for this one's.
        self.batches = {
            digest([job.lanes, call.token]): job for job in self.jobs if len(job.runs) > 1
        }
        self.batch_of = {run: name for name, job in self.batches.items() for run in job.runs}
        self.request = functools.cache(self._request)

    def job_alone(self, name: str, search: bool = False) -> Job:
        """Return a job that holds only this search or this run."""
        estimates = {name: self._estimate(name, search)}
        return Packer(self.plan.settings, self.plan.preset, self.machine, estimates).job([name])

    @functools.cached_property
    def most_minutes(self) -> dict[bool, int]:
        """The longest time that a job may ask for, by whether it uses GPUs."""
        settings, limits = self.plan.settings, {}
        for gpus in (0, 1):
            partition = self._site(gpus).get("slurm_partition")
            known = slurm.partition_limits(str(partition or "")) if self.call.cluster else []
            limits[bool(gpus)] = min([settings.max_runtime or slurm.LONGEST_SLOT, *known])
        return limits

    def _request(self, rule: str, name: str) -> Request:
        if rule == "prepare":
            dataset = self.plan.datasets[name]
            request = self._preparing(["prepare", described(dataset)], preparing_mb(dataset))
        elif rule == "partition":
            spec = self.plan.partitions[name]
            request = self._preparing(["partition", spec.name], 3 * prepared_mb(spec.dataset))
        elif rule == "batch":
            request = self._training(rule, name, self.batches[name])
            if self.call.executing:
                write_text(paths.batch(name), "\n".join(map(" ".join, self.batches[name].lanes)))
        else:
            request = self._training(rule, name, self.job_alone(name, search=rule == "tune"))
        if self.call.executing and self.call.cluster and self._may_be_submitted(rule, name):
            write_text(paths.request(rule, name), to_json(asdict(request)))
        return request

    def _site(self, gpus: int) -> slurm.Resources:
        return slurm.site_resources(self.plan.settings, gpus, self.call.defaults)

    def _may_be_submitted(self, rule: str, name: str) -> bool:
        if rule == "prepare":
            return name in large_datasets(self.plan)
        return rule != "partition" or name in large_partitions(self.plan)

    def _training(self, step: str, name: str, job: Job) -> Request:
        settings, machine = self.plan.settings, self.machine
        device = "cuda" if settings.device == "cuda" else "cpu"  # of a job that is given no GPU
        engine = json.loads(self.plan.engine) | {"device": device, "cluster": machine.cluster}
        if job.gpus:
            engine["gpus"] = job.gpus if machine.cluster else machine.gpus
        if self._is_forced_search(name) if step == "tune" else job.runs[0] in self.forced:
            engine["restart"] = self.call.token
        resources: slurm.Resources = self._site(job.gpus) if machine.cluster else {"gpu": job.gpus}
        if machine.cluster and len(job.lanes) > 1:
            resources["cpus_per_task"] = job.threads  # `threads` is cut to the login node's cores
        return Request(
            [step, name, json.dumps(engine), *data_option(self.plan)],
            job.threads,
            job.minutes,
            self.most_minutes[bool(job.gpus)],
            job.memory_mb,
            resources,
        )

    def _preparing(self, arguments: list[str], memory_mb: float) -> Request:
        return Request(
            [*arguments, *data_option(self.plan)],
            threads=1,
            minutes=_PREPARING_MINUTES,
            most_minutes=self.most_minutes[False],
            memory_mb=max(2000, 500 * math.ceil(memory_mb / 500)),
            resources=self._site(0),
        )

    def _is_forced(self, run: str) -> bool:
        spec = self.plan.runs[run]
        if spec.tune and self._is_forced_search(spec.search.name):
            return True
        return self.call.forces("train", "train_batch", paths.result(run))

    def _is_forced_search(self, search: str) -> bool:
        return self.call.forces("tune", paths.searched(search))

    def _must_search(self, search: str) -> bool:
        return self._is_forced_search(search) or not paths.searched(search).exists()

    def _group(self, run: str) -> object:
        """Return a key that runs share if the same tables need them and they need the same data."""
        if self.call.deleting or paths.result(run) in self.call.forced:
            return run  # Snakemake deletes or forces only the file that a job declares
        spec = self.plan.runs[run]
        studies = [study for study, runs in self.plan.runs_of.items() if run in runs]
        return (*studies, *spec.datasets, spec.model.pretrained, run in self.forced)

    def _estimate(self, name: str, search: bool) -> Estimate:
        spec = self.plan.spec(name)
        found = estimate(spec, self.plan.settings.state_mb)
        return found.repeated(len(candidates(spec.tune))) if search and spec.tune else found

    def _machine(self) -> Machine:
        settings, call = self.plan.settings, self.call
        if call.cluster:
            gpus = slurm.gpus_per_job(settings)
            if settings.device == "cuda" and not gpus:
                self.device_error = "device: cuda needs `gpus` above 0; change either"
            return Machine(cluster=True, gpus=gpus)
        searches = (self._estimate(name, search=True) for name in self.searches)
        wanted = any(wants_gpu(each, settings) for each in (*self.estimates.values(), *searches))
        if not (wanted and (call.executing or call.dry_run)):
            return Machine(cluster=False, gpus=0, cores=call.cores)
        # Another process asks torch, which would stay in Snakemake's memory otherwise.
        line = [sys.executable, "-m", "fedcore", "step", "gpus", settings.device]
        done = subprocess.run(line, capture_output=True, text=True)
        if done.returncode:
            self.device_error = done.stderr.strip().removeprefix("error: ")
            return Machine(cluster=False, gpus=0, cores=call.cores)
        self.device_notes = done.stderr.strip()
        return Machine(cluster=False, gpus=int(done.stdout), cores=call.cores)


def large_datasets(plan: Plan) -> list[str]:
    """Return the keys of the datasets that are decoded in a job, and not on the login node."""
    datasets = plan.datasets.items() if plan.settings.prepare_in_jobs else ()
    return [key for key, dataset in datasets if prepared_mb(dataset) > LARGE_TO_PREPARE_MB]


def large_partitions(plan: Plan) -> list[str]:
    specs = plan.partitions.items() if plan.settings.prepare_in_jobs else ()
    return [name for name, spec in specs if prepared_mb(spec.dataset) > LARGE_TO_PARTITION_MB]


def described(dataset: Dataset) -> str:
    """Return a dataset with its options as JSON, which the data steps take."""
    return json.dumps(dataset.to_dict() | {"plugins": dataset.origin and dataset.origin.entry})


def data_option(plan: Plan) -> list[str]:
    return [f"--data-dir={plan.store.data_dir}"] if plan.store.data_dir else []
