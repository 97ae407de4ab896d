"""What a job asks of Slurm, in the terms of Snakemake's Slurm executor."""

import re
import shlex
import subprocess
from collections.abc import Mapping

from fedcore.studies.settings import Settings
from fedcore.util.errors import UserError

Resources = dict[str, int | str]

LONGEST_SLOT = 24 * 60  # minutes, unless `max_runtime` says otherwise; longer jobs queue for long
_GPU_GRES = re.compile(r"(gpu(?::(?!\d+$)[\w.]+)?)(?::(\d+))?")
# The executor's name for each config key that it takes as it is.
_PASSED_ON = {
    "slurm_account": "slurm_account",
    "slurm_partition": "slurm_partition",
    "slurm_constraint": "constraint",
    "slurm_qos": "qos",
    "slurm_extra": "slurm_extra",
}
_OWN_KEYS = {  # for options of sbatch that the executor refuses in `slurm_extra`
    **dict.fromkeys(("--account", "-A"), "slurm_account"),
    **dict.fromkeys(("--partition", "-p"), "slurm_partition"),
    **dict.fromkeys(("--constraint", "-C"), "slurm_constraint"),
    **dict.fromkeys(("--qos", "-q"), "slurm_qos"),
    **dict.fromkeys(("--time", "-t"), "max_runtime"),
    **dict.fromkeys(("--gpus", "-G"), "gpus"),
    **dict.fromkeys(("--cpus-per-task", "-c"), "threads"),
    "--gres": "slurm_gres",
}


def check_settings(settings: Settings) -> None:
    """Refuse now what would otherwise fail every job as it is submitted."""
    if settings.slurm_gres and settings.slurm_gpu_model:
        raise UserError(
            "slurm_gpu_model: Slurm takes this key or `slurm_gres`, not both; set only one, such "
            f"as `slurm_gres: gpu:{settings.slurm_gpu_model}:1`"
        )
    for extra in filter(None, (settings.slurm_extra, settings.slurm_cpu_jobs.get("slurm_extra"))):
        try:
            words = _options(extra)
        except ValueError as error:
            raise UserError(f"slurm_extra: {error}; close the quotes") from None
        for word in words:
            if key := _OWN_KEYS.get(word.partition("=")[0]):
                raise UserError(f"slurm_extra: fedcore sets {word} itself; use the key `{key}`")
        from snakemake_executor_plugin_slurm.validation import get_forbidden_slurm_options

        for pattern, meaning in get_forbidden_slurm_options().items():
            if re.search(pattern, shlex.join(words)):
                raise UserError(
                    f"slurm_extra: Snakemake sets the job's {meaning}; remove that option from "
                    "`slurm_extra`"
                )


def _options(extra: str) -> list[str]:
    """Split the options into words. Snakemake's docs put further quotes around them all."""
    words = shlex.split(extra)
    if len(words) == 1 and extra.lstrip().startswith(("'", '"')):
        return shlex.split(words[0])
    return words


def gpus_per_job(settings: Settings) -> int:
    """Return the most GPUs that a job asks for. A count in `slurm_gres` outranks `gpus`."""
    if settings.slurm_gres is None:
        return settings.gpus
    found = _GPU_GRES.fullmatch(settings.slurm_gres)
    if found is None:  # a site's own kind, such as a share of a GPU
        return 1
    return int(found[2] or settings.gpus)


def site_resources(settings: Settings, gpus: int, defaults: Mapping[str, str]) -> Resources:
    """Return all that a job with this many GPUs asks for, except time and memory.

    The config outranks the profile's `defaults`, and `slurm_cpu_jobs` outranks both.
    """
    site = {key: getattr(settings, key) or defaults.get(name) for key, name in _PASSED_ON.items()}
    if not gpus:
        site.update(settings.slurm_cpu_jobs.items())
    resources: Resources = {
        name: str(site[key]) for key, name in _PASSED_ON.items() if site[key] is not None
    }
    if extra := resources.get("slurm_extra"):  # the executor hands it to a shell
        resources["slurm_extra"] = shlex.join(_options(str(extra)))
    if gpus and settings.slurm_gres:
        found = _GPU_GRES.fullmatch(settings.slurm_gres)
        resources["gres"] = f"{found[1]}:{gpus}" if found else settings.slurm_gres
    elif gpus:
        resources["gpu"] = gpus
        if settings.slurm_gpu_model:
            resources["gpu_model"] = settings.slurm_gpu_model
    return resources


def resource_names(settings: Settings) -> set[str]:
    """Return the resources that the rules set. The profile's defaults supply any others."""
    for_cpus = (_PASSED_ON[key] for key in settings.slurm_cpu_jobs)
    return {"gpu", *for_cpus, *site_resources(settings, 1, {})}


def partition_limits(partition: str) -> list[int]:
    """Return the time limits, in minutes, of these partitions or else of the default one."""
    limits = []
    for line in ask("sinfo", "--noheader", "--format=%P %l").splitlines():
        name, _, limit = line.partition(" ")
        used = name.rstrip("*") in partition.split(",") if partition else name.endswith("*")
        if used and (seconds := seconds_of(limit)):
            limits.append(max(1, seconds // 60))
    return limits


def keeps_accounts() -> bool:
    """Tell whether `sacct` knows jobs. If it does not, Snakemake would wait on it forever."""
    return bool(ask("sacct", "--format=JobID", "--starttime=now"))


def seconds_of(text: str) -> int | None:
    """Parse `[[days-]hours:]minutes:seconds`. Return None for a word such as UNLIMITED."""
    found = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text.strip())
    if found is None:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return ((24 * days + hours) * 60 + minutes) * 60 + seconds


def ask(*command: str) -> str:
    """Return what one of Slurm's commands prints, or nothing if it is absent or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""
