"""What happens before a call's first job, and after its last."""

import atexit
import logging
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from fedcore.studies import missing_data, origins, paths, patient_sbatch, slurm
from fedcore.studies.inputs import Inputs
from fedcore.studies.progress import Progress
from fedcore.studies.schedule import Schedule
from fedcore.util.errors import exit_with
from fedcore.util.grouping import grouped
from fedcore.util.notes import note_once

_LEAD_TO_TRAINING = ("train", "train_batch", "tune", "collect", "ledger")


def start(workflow: Any, schedule: Schedule, inputs: Inputs, outputs: list[str]) -> None:
    """Check the device and adapt to Slurm. The call may replace the tables and figures given."""
    # The runs of a dataset that is still to be downloaded join the graph of jobs only later.
    trains = any(job.rule.name in _LEAD_TO_TRAINING for job in workflow.dag.needrun_jobs())
    if trains and schedule.device_error:
        exit_with(schedule.device_error)
    if trains and schedule.device_notes:
        print(schedule.device_notes, file=sys.stderr)
    if workflow.executor_plugin.name == "slurm":
        _adapt_to_slurm(workflow, schedule.call.token)
    before = grouped(dict.fromkeys(outputs), origins.of)
    progress = Progress(schedule.plan, _costs(workflow, schedule))
    progress.show_while_running(schedule.call.cluster)
    atexit.register(_finish, schedule, inputs, before, progress, Path.cwd())


def _costs(workflow: Any, schedule: Schedule) -> dict[str, float]:
    """Return the estimated seconds of each run that this call will train."""
    runs: set[str] = set()
    for job in workflow.dag.needrun_jobs():
        names = job.wildcards_dict
        if job.rule.name in ("collect", "ledger"):
            runs.update(schedule.plan.runs_of[names.get("study") or names["ledger"]])
        elif job.rule.name == "train":
            runs.add(names["run"])
    return {run: schedule.estimates[run].cpu_seconds for run in runs & schedule.left}


def keep_brief() -> None:
    """Hide Snakemake's lines on each job. Its own `--quiet` would hide the jobs' errors too."""
    from snakemake.logging import logger

    logger.addFilter(lambda record: record.levelno > logging.INFO)


def require_own_folder() -> None:
    """Exit if the folder is read-only, as Snakemake writes into it even in a dry run."""
    folder = Path(".snakemake") if Path(".snakemake").exists() else Path()
    if not os.access(folder, os.W_OK):
        exit_with(
            f"{folder.resolve()} is read-only, and Snakemake keeps its records there; "
            "name another working folder with `--directory`, or use `fedcore plan`"
        )


def hidden_profiles() -> list[Path]:
    """Return the user's and the site's `slurm` profiles that this project's own one hides."""
    from snakemake.common import get_appdirs

    named = {*sys.argv, os.environ.get("SNAKEMAKE_PROFILE")} & {"slurm", "--profile=slurm"}
    folders = get_appdirs().user_config_dir, get_appdirs().site_config_dir
    profiles = [Path(folder, "slurm") for folder in folders if named and Path("slurm").exists()]
    return [profile for profile in profiles if profile.exists() and str(profile) not in sys.argv]


def _adapt_to_slurm(workflow: Any, token: str) -> None:
    for profile in hidden_profiles():
        note_once(
            f"`--profile slurm` is this project's ./slurm, which hides {profile}. To use "
            f"that one too, give `--profile slurm --profile {profile}`."
        )
    os.environ.setdefault("SBATCH_REQUEUE", "1")  # whatever the profile and the site's default
    folder = Path(".snakemake", f"sbatch-{token}").resolve()  # /tmp may forbid programs
    patient_sbatch.install(folder, paths.QUEUE_LOG)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if workflow.executor_settings.status_command == "sacct" and not slurm.keeps_accounts():
        workflow.executor_settings.status_command = "squeue"


def _finish(
    schedule: Schedule,
    inputs: Inputs,
    before: dict[str, list[str]],
    progress: Progress,
    folder: Path,
) -> None:
    """Delete the files of finished shared jobs, and print the call's closing notes."""
    if not folder.is_dir():
        return
    os.chdir(folder)  # under `--directory`, Snakemake has left it by now
    for name in schedule.batches:
        if (done := paths.batch(name).with_suffix(".done")).exists():
            for path in (done, paths.batch(name), paths.request("batch", name)):
                path.unlink(missing_ok=True)
    built = progress.closing_lines([output for own in before.values() for output in own])
    replaced, missing = (
        origins.replacement_lines(before),
        missing_data.advice_lines(inputs.listings),
    )
    for line in (*built, *replaced, *missing):
        print(line, file=sys.stderr)
