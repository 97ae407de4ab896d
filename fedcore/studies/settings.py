"""The workflow's config, and the preset that it names."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fedcore.util.errors import UserError, located, suggest
from fedcore.util.files import read_yaml
from fedcore.util.options import Count, Name, Natural, Options, Seed, validate

_ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_COMMAS = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)
Seeds = Annotated[list[Seed], Field(min_length=1), _ONE_OR_MANY, _COMMAS]
Names = Annotated[list[str], Field(min_length=1), _ONE_OR_MANY]
SiteKey = Literal[
    "slurm_account", "slurm_partition", "slurm_constraint", "slurm_qos", "slurm_extra"
]


def _shaped_like(pattern: str, example: str) -> AfterValidator:
    """Return a check of a text's form, which Snakemake would make only as it submits a job."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"should look like {example}")
        return text

    return AfterValidator(check)


Gres = Annotated[str, _shaped_like(r"\w+(:[\w.]+)?(:\d+[TGM]?)?", "gpu:1 or gpu:a100:1")]
GpuModel = Annotated[Name, _shaped_like(r"[\w.]+", "a100")]


@dataclass(frozen=True)
class Settings(Options):
    """The keys of `config/config.yaml`, which explains each."""

    preset: str = "demo"
    studies: Names | None = None
    plugins: Names | None = None
    datasets: Names | None = None
    methods: Names | None = None
    aggregators: Names | None = None
    attacks: Names | None = None
    seeds: Seeds | None = None
    partial: bool = False
    data_dir: Path | None = None
    threads: Count = 1
    trainer: Literal["auto", "plain", "tuned", "packed", "grouped", "cohort", "fused"] = "auto"
    state_mb: Natural = 512
    tensorboard: bool = False
    runs_per_job: Count | None = None
    gpus: Natural = 1
    slurm_account: str | int | None = None
    slurm_partition: str | int | None = None
    slurm_gres: Gres | None = None
    slurm_gpu_model: GpuModel | None = None
    slurm_constraint: Name | None = None
    slurm_qos: Name | None = None
    slurm_extra: str | None = None
    slurm_cpu_jobs: dict[SiteKey, Name | None] = field(default_factory=dict)
    max_runtime: Count | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    runs_per_gpu: Annotated[Count, Field(le=64)] = 4
    prepare_in_jobs: bool = True
    keep_models: bool = True
    replay: bool = False
    brief: bool = False


@dataclass(frozen=True, kw_only=True)
class Budget(Options):
    seeds: Seeds
    base: dict[str, Any] = field(default_factory=dict)  # a spec fragment under every study's


@dataclass(frozen=True, kw_only=True)
class Preset(Budget):
    description: str
    # These three take the place of what is otherwise worked out for each job.
    mem_mb: Count | None = None  # for a run's first attempt
    runtime: Count | None = None  # minutes, for a job's first attempt
    runs_per_job: Count | None = None
    override: dict[str, Any] = field(default_factory=dict)  # a spec fragment over every study's
    like: str | None = None  # the preset whose part of a study applies where it has none for this
    # In place of `seeds` and `base`, for a study whose `base` names the protocol.
    protocols: dict[str, Budget] = field(default_factory=dict)


def named_file(folder: Path, name: str, key: str) -> Path:
    known = yaml_files(folder)
    if name not in known:
        raise UserError(f"{key}: there is no {folder / name}.yaml; {suggest(name, known)}")
    return known[name]


def study_files(folder: Path, names: list[str] | None) -> dict[str, Path]:
    """Return the studies' files by name. Each name is a study in the folder, or a file's path."""
    known, files = yaml_files(folder), dict[str, Path]()
    given = []
    for name in names or known:
        given += [name] if name in known else name.split(",")
    for name in given:
        elsewhere = name.lower().endswith((".yaml", ".yml"))
        path = Path(name).expanduser() if elsewhere else named_file(folder, name.strip(), "studies")
        if files.setdefault(path.stem, path) != path:
            raise UserError(
                f"studies: {files[path.stem]} and {path} have the same name; rename one of the "
                "files"
            )
    return files


def yaml_files(folder: Path) -> dict[str, Path]:
    files = sorted(folder.glob("[!.]*"))
    return {path.stem: path for path in files if path.suffix.lower() in (".yaml", ".yml")}


def load_preset(path: Path) -> Preset:
    given = read_yaml(path)
    with located(path):
        return validate(Preset, given)
