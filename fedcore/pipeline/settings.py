"""The workflow's config, and the preset that it names."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fedcore.errors import UserError, located, suggest
from fedcore.files import read_yaml
from fedcore.options import Count, Natural, Options, Seed, validate

_ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Seeds = Annotated[list[Seed], Field(min_length=1), _ONE_OR_MANY]
Names = Annotated[list[str], Field(min_length=1), _ONE_OR_MANY]


@dataclass(frozen=True)
class Settings(Options):
    """The keys of `config/config.yaml`, which explains each."""

    preset: str = "demo"
    studies: Names | None = None
    seeds: Seeds | None = None
    partial: bool = False
    data_dir: Path | None = None
    threads: Count = 1
    trainer: Literal["auto", "plain", "cohort", "fused"] = "auto"
    state_mb: Natural = 1024
    gpus: Natural = 1
    slurm_account: str | int | None = None
    slurm_partition: str | int | None = None


@dataclass(frozen=True, kw_only=True)
class Budget(Options):
    seeds: Seeds
    base: dict[str, Any] = field(default_factory=dict)  # a spec fragment under every study's


@dataclass(frozen=True, kw_only=True)
class Preset(Budget):
    description: str
    mem_mb: Count  # for a training job's first attempt
    runtime: Count  # minutes, likewise
    runs_per_job: Count = 1
    # In place of `seeds` and `base`, for a study whose `base` names the protocol.
    protocols: dict[str, Budget] = field(default_factory=dict)


def named_file(folder: Path, name: str, key: str) -> Path:
    known = yaml_files(folder)
    if name not in known:
        raise UserError(f"{key}: there is no {folder / name}.yaml; {suggest(name, known)}")
    return known[name]


def yaml_files(folder: Path) -> dict[str, Path]:
    found = (path for path in sorted(folder.glob("[!.]*")) if path.suffix in (".yaml", ".yml"))
    return {path.stem: path for path in found}


def load_preset(path: Path) -> Preset:
    given = read_yaml(path)
    with located(path):
        return validate(Preset, given)
