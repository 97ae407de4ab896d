"""What the runs that are left would take of a cluster: jobs, hours, disk and files."""

from collections.abc import Iterator

from fedcore.studies.call import Call
from fedcore.studies.estimates import prepared_mb
from fedcore.studies.jobs import Job
from fedcore.studies.plan import Plan
from fedcore.studies.schedule import Schedule

_FILES_OF_A_RUN = 6  # its spec, result, checkpoint and log, and two locks
_FILES_OF_A_JOB = 3  # its request, its log and Snakemake's record
_FILES_OF_A_DATA_STEP = 5
_FILES_OF_AN_OUTPUT = 10  # a table or figure in each format, with captions and records


def budget_lines(plan: Plan) -> Iterator[str]:
    """Yield the lines that `fedcore plan` prints about the cost on a cluster."""
    schedule = Schedule(plan, Call(cluster=True))
    if not schedule.left:
        return
    jobs = [*schedule.jobs, *(schedule.job_alone(name, search=True) for name in schedule.searches)]
    on_gpus, on_cpus = [job for job in jobs if job.gpus], [job for job in jobs if not job.gpus]
    gpu_hours = sum(job.gpus * job.seconds for job in on_gpus) / 3600
    cpu_hours = sum(job.threads * job.seconds for job in on_cpus) / 3600

    estimates = schedule.estimates.values()
    models = sum(each.models_mb for each in estimates)
    results = sum(each.result_mb for each in estimates)
    data = sum(map(prepared_mb, plan.datasets.values()))
    disk = results + data + (models if plan.settings.keep_models else 0)
    files = (
        _FILES_OF_A_RUN * len(schedule.left)
        + _FILES_OF_A_JOB * len(jobs)
        + _FILES_OF_A_DATA_STEP * (2 * len(plan.datasets) + len(plan.partitions))
        + _FILES_OF_AN_OUTPUT * (len(plan.runs_of) + len(plan.figures))
    )

    yield "\nOn a cluster, estimated from the models' sizes and as if no run stopped early:"
    yield f"  GPU jobs: {_counted(on_gpus)}; {_rounded(gpu_hours)} GPU-hours"
    yield f"  CPU jobs: {_counted(on_cpus)}; {_rounded(cpu_hours)} CPU-hours"
    yield f"  Disk: {_size(disk)} in {_rounded(files)} files, without the downloads"
    if plan.settings.keep_models:
        yield f"  Final models take {_size(models)} of it; `keep_models=False` drops them."
    # A checkpoint keeps the old state until the new one is whole.
    if (state := 2 * max(each.clients_mb for each in estimates)) > plan.settings.state_mb:
        yield f"  While it runs, a run keeps up to {_size(state)} more for its clients."


def _counted(jobs: list[Job]) -> str:
    return f"{len(jobs):,}, for {sum(len(job.runs) for job in jobs):,} runs and searches"


def _size(megabytes: float) -> str:
    return f"{_rounded(megabytes / 1024)} GB" if megabytes > 1024 else f"{_rounded(megabytes)} MB"


def _rounded(value: float) -> str:
    """Round to two significant digits, as an estimate has no more."""
    return f"{float(f'{value:.2g}'):,g}" if value < 10**6 else f"{value:,.0f}"
