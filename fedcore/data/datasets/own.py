"""Data that nobody has described beforehand, so that every fact about it is read from it."""

from __future__ import annotations

import copy
import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator

from fedcore.core.dataset import Dataset, Modality, Split
from fedcore.data.datasets.examples import Examples, Facts, score_clients
from fedcore.data.features import Encoder
from fedcore.data.folders import files_under
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, located
from fedcore.util.files import default_cache, digest, found, remembered, to_json, write_text

if TYPE_CHECKING:
    from fedcore.core.spec import Spec

UserPath = Annotated[
    str,
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, Path) else value),
    AfterValidator(found),
]
# Shifting may not suit the images, and a small client must still take a step.
FOR_ANY_DATA = {"augment": False, "drop_last": False}
WHOLE_DOMAINS = {"name": "domain", "ratio": 1}


@dataclass(frozen=True)
class OwnData(Dataset):
    """Define `load`. Runs are named by what it returns, not by the path that it came from."""

    surveyed: ClassVar[bool] = True  # whether planning reads it

    def load(self) -> Examples:
        raise NotImplementedError

    def files(self) -> list[Path]:
        """Those that `load` reads. While they stay the same, planning need not load it again."""
        return []

    def load_from(self, files: list[Path]) -> Examples:
        return self.load()

    def own_files(self, cache: Path, data_dir: Path | None, online: bool) -> list[Path]:
        return self.files()

    def score_clients(self, files: list[Path]) -> tuple[tuple[Split, Split], Facts]:
        examples = self.load_from(files)
        with located(files[0] if files else self.name):
            return score_clients(examples)

    @functools.cached_property
    def facts(self) -> Facts:
        return remembered(self, self._survey)

    def knowing(self, facts: Any) -> Self:
        return self if self.surveyed else self._with(facts)

    def _with(self, facts: Any) -> Self:
        known = copy.copy(self)
        vars(known)["facts"] = Facts(*facts)
        return known

    def _survey(self) -> Facts:
        if missing := next((path for path in self.files() if not path.exists()), None):
            raise UserError(
                f"dataset: there is no {missing}; check the path and the working folder"
            )
        if not self.files():
            return self.score_clients([])[1]
        files = [f for p in self.files() for f in (files_under(p) if p.is_dir() else [str(p)])]
        stats = ((Path(file).resolve(), Path(file).stat()) for file in files)
        stamps = [(str(path), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]
        kept = default_cache() / "surveys" / f"{digest([super().identity(), stamps])}.json"
        try:
            return Facts(*json.loads(kept.read_bytes()))
        except (OSError, ValueError, TypeError):
            facts = self.score_clients(self.files())[1]
        try:
            write_text(kept, to_json(facts))
        except OSError:
            return facts  # a cache that cannot be written only costs time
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
        partition = WHOLE_DOMAINS if self.facts.domains else "natural" if self.owners else None
        return {"model": model, "partition": partition, "train": FOR_ANY_DATA}

    def check(self, spec: Spec) -> list[str]:
        return list(self.facts.notes)

    def fitted(self, training: Array) -> tuple[Self, Encoder | None]:
        if not self.facts.columns:
            return self, None
        encoder = Encoder.fitted(self.facts.columns, training)
        return self._with(self.facts._replace(shape=[encoder.width])), encoder
