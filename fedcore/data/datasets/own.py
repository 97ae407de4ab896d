"""The base class of a user's own datasets, whose shape, classes and sizes come from the data."""

import copy
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from fedcore.core.component import squash
from fedcore.core.dataset import Dataset, Modality, Split
from fedcore.core.spec import Spec
from fedcore.data.datasets.examples import Examples, Facts, Reading, split_and_describe
from fedcore.data.datasets.survey import Survey
from fedcore.data.table_encoder import Column, TableEncoder
from fedcore.util.arrays import Array
from fedcore.util.errors import located
from fedcore.util.files import digest, found, remembered
from fedcore.util.options import Count, Names

UserPath = Annotated[
    str,
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, Path) else value),
    AfterValidator(found),
]
# Shifting may not suit the images, and a small client must still take a step.
TRAIN_DEFAULTS = {"augment": False, "drop_last": False}
CLIENT_PER_DOMAIN = {"name": "domain", "ratio": 1}
Side = Annotated[Count, Field(ge=8)]  # of a square image, in pixels
TaskName = Annotated[
    Literal["classification", "regression", "multi-label"],
    BeforeValidator(lambda name: squash(str(name)).replace("multilabel", "multi-label")),
]
D = TypeVar("D", bound=Dataset)


def with_size(dataset: D, model_size: int | None) -> D:
    """Return the dataset with its option `size` filled in: the model's size, or else 32."""
    return replace(dataset, size=dataset.size or model_size or 32)  # type: ignore[attr-defined, call-arg]


@dataclass(frozen=True)
class OwnData(Dataset):
    """A dataset that only has to define `load`. Runs are named by its content, not by its path."""

    surveyed: ClassVar[bool] = True  # whether planning reads it, or only the job does
    reports_more = True

    def load(self) -> Examples:
        """Read and return all the samples."""
        raise NotImplementedError

    def files(self) -> list[Path]:
        """List the files that `load` reads. While they stay the same, planning skips `load`."""
        return []

    def load_from(self, files: list[Path]) -> Examples:
        """Read the samples from what `own_files` returned, for data that is downloaded."""
        return self.load()

    def own_files(self, cache: Path, data_dir: Path | None, online: bool) -> list[Path]:
        return self.files()

    def examined(self, files: list[Path]) -> tuple[tuple[Split, Split], Facts]:
        """Load the data, and return its two splits and the facts about them."""
        examples = self.load_from(files)
        with located(files[0] if files else self.name):
            return split_and_describe(examples, self.how_to_read())

    def how_to_read(self) -> Reading:
        return Reading(self.task_name)

    @functools.cached_property
    def facts(self) -> Facts:
        return remembered(self, self._read_facts)

    def knowing(self, facts: Any) -> Self:
        return self if self.surveyed else self.with_facts(facts)

    def with_facts(self, facts: Any) -> Self:
        known = copy.copy(self)
        vars(known)["facts"] = Facts(*facts)
        return known

    def _read_facts(self) -> Facts:
        if not self.files():
            return self.examined([])[1]
        return self.survey.facts(lambda: self.examined(self.files()))

    @property
    def survey(self) -> Survey:
        return Survey(super().identity(), self.files())

    def identity(self) -> dict[str, Any]:
        if not self.surveyed:
            return super().identity()
        kept = {k: v for k, v in super().identity().items() if k in ("name", "version", "code")}
        return kept | {"content": self.facts.fingerprint}

    @property
    def key(self) -> str:
        return f"{self.slug}_{digest(self.identity())}"

    @property
    def full_title(self) -> str:
        return self.files()[0].stem if self.is_built_in() and self.files() else self.title

    @property
    def modality(self) -> Modality:  # type: ignore[override]
        return self.facts.modality

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.facts.shape)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.facts.sizes[0], self.facts.sizes[1]

    @property
    def classes(self) -> int:  # type: ignore[override]
        return 0 if self.task_name in ("regression", "multi-label") else len(self.facts.classes)

    @property
    def output_size(self) -> int:
        return len(self.facts.classes)

    @property
    def class_names(self) -> Sequence[str]:  # type: ignore[override]
        return self.facts.classes

    @property
    def owner_names(self) -> Sequence[str]:  # type: ignore[override]
        return self.facts.owner_names

    @property
    def table_columns(self) -> Sequence[Column]:
        return self.facts.columns

    @property
    def target_scale(self) -> Sequence[float]:
        if self.task_name != "regression":
            return ()
        return self.facts.target_scale or (0.0, 1.0)

    def with_target_scale(self, scale: Sequence[float]) -> Self:
        return self.with_facts(self.facts._replace(target_scale=scale))

    def sample_numbers(self, count: int) -> Array:
        if not self.facts.test_bits:
            return super().sample_numbers(count)
        return np.argsort(self.facts.is_test, kind="stable")

    @property
    def owners(self) -> int:  # type: ignore[override]
        return self.facts.owners

    @property
    def mean(self) -> tuple[float, ...]:  # type: ignore[override]
        return (0.5,) * self.shape[0]

    @property
    def std(self) -> tuple[float, ...]:  # type: ignore[override]
        return (0.25,) * self.shape[0]

    def defaults(self) -> dict[str, Any]:
        model = {"vectors": "mlp", "text": "bert-tiny"}.get(self.modality)
        by_client = "natural" if self.owners else None
        partition = CLIENT_PER_DOMAIN if self.facts.domains else by_client
        return {"model": model, "partition": partition, "train": TRAIN_DEFAULTS}

    def check(self, spec: Spec) -> list[str]:
        return list(self.facts.notes)

    def provenance(self) -> dict[str, Any]:
        return {"encoding": self.facts.encoding} if self.facts.encoding else {}

    def fitted(self, training: Array) -> tuple[Self, TableEncoder | None]:
        if not self.facts.columns:
            return self, None
        encoder = TableEncoder(self.facts.columns, training)
        return self.with_shape((len(encoder.features),)), encoder

    def with_shape(self, shape: tuple[int, ...]) -> Self:
        return self.with_facts(self.facts._replace(shape=shape))


@dataclass(frozen=True, kw_only=True)
class WithTask(OwnData):
    """A dataset whose options say what its labels mean."""

    task: TaskName | None = None  # classification unless given
    positive: Names = ()  # the labels that make up the positive one of two classes

    @property
    def task_name(self) -> str:  # type: ignore[override]
        return self.task or "classification"

    def how_to_read(self) -> Reading:
        return Reading(self.task, self.positive, getattr(self, "treat_as", None))


@dataclass(frozen=True, kw_only=True)
class InOrderOfIds(WithTask):
    """A dataset whose clients are numbered by their ids, if it comes with a test split."""

    version_notes: ClassVar[Mapping[int, str]] = {1: "clients are now numbered by their ids"}
    previous_options: ClassVar[Mapping[str, Any]] = {"keep_order": True}

    keep_order: bool = False  # number them in the order in which they first appear

    def how_to_read(self) -> Reading:
        return super().how_to_read()._replace(sorts_clients=not self.keep_order)


@dataclass(frozen=True, kw_only=True)
class AtPath(WithTask):
    """A dataset in one file or folder."""

    path: UserPath

    def files(self) -> list[Path]:
        return [Path(self.path)]
