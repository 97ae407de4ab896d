"""The base class of a user's own datasets, whose shape, classes and sizes come from the data."""

import copy
import functools
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator

from fedcore.core.dataset import Dataset, Modality, Split
from fedcore.core.spec import Spec
from fedcore.data.datasets.examples import Examples, Facts, split_and_describe
from fedcore.data.folders import files_under
from fedcore.data.table_encoder import TableEncoder
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, located
from fedcore.util.files import default_cache, digest, found, remembered, to_json, write_text

UserPath = Annotated[
    str,
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, Path) else value),
    AfterValidator(found),
]
# Shifting may not suit the images, and a small client must still take a step.
TRAIN_DEFAULTS = {"augment": False, "drop_last": False}
CLIENT_PER_DOMAIN = {"name": "domain", "ratio": 1}
_FACTS_VERSION = 2  # raise it when the same file would give other facts, so that none is reused


@dataclass(frozen=True)
class OwnData(Dataset):
    """A dataset that only has to define `load`. Runs are named by its content, not by its path."""

    surveyed: ClassVar[bool] = True  # whether planning reads it, or only the job does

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
            return split_and_describe(examples)

    @functools.cached_property
    def facts(self) -> Facts:
        return remembered(self, self._read_facts)

    def knowing(self, facts: Any) -> Self:
        return self if self.surveyed else self._with_facts(facts)

    def _with_facts(self, facts: Any) -> Self:
        known = copy.copy(self)
        vars(known)["facts"] = Facts(*facts)
        return known

    def _read_facts(self) -> Facts:
        """Return the facts from the cache, or from the data if a file has changed."""
        if not self.files():
            return self.examined([])[1]
        stamps = {}
        for path in self.files():
            if not path.exists():
                raise UserError(f"dataset: there is no {path}; check the path and working folder")
            for file in map(Path, files_under(path)) if path.is_dir() else [path]:
                stat = file.stat()
                stamps[str(file.resolve())] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        key = digest([_FACTS_VERSION, super().identity(), stamps])
        cached = default_cache() / "surveys" / f"{key}.json"
        with suppress(OSError, ValueError, TypeError):
            return Facts(*json.loads(cached.read_bytes()))
        facts = self.examined(self.files())[1]
        with suppress(OSError):  # a cache that cannot be written only costs time
            write_text(cached, to_json(facts))
        return facts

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
        return len(self.facts.classes)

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
        return self._with_facts(self.facts._replace(shape=[len(encoder.features)])), encoder
