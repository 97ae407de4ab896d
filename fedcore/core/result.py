"""The outcome of one run, as stored in `result.json`."""

import dataclasses
import json
from pathlib import Path
from typing import Any, Literal, Self

from fedcore.util.errors import UserError
from fedcore.util.files import to_json, write_text

FORMAT = 1
FILE_NAME = "result.json"
# It is raised by a correction that a spec alone does not show, and that so renames no run.
ENGINE_REVISION = 2

Status = Literal["completed", "diverged"]


@dataclasses.dataclass(frozen=True)
class Result:
    name: str  # the run's readable prefix and spec hash
    spec: dict[str, Any]
    status: Status
    metrics: dict[str, float]  # empty for a diverged run
    history: list[dict[str, float]]
    client_sizes: list[int]
    weights_sha256: str
    provenance: dict[str, Any]
    # Values by client, in client order; None for a client that has none.
    per_client: dict[str, list[float | None]] = dataclasses.field(default_factory=dict)
    format: int = FORMAT
    client_names: list[str] = dataclasses.field(default_factory=list)  # none in earlier versions

    @property
    def is_from_earlier_engine(self) -> bool:
        return self.provenance.get("engine_revision", 1) < ENGINE_REVISION

    def save(self, folder: Path) -> None:
        write_text(folder / FILE_NAME, to_json({"format": self.format} | vars(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / FILE_NAME
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] <= FORMAT:
                stored.setdefault("client_names", [])
                return cls(**{field.name: stored[field.name] for field in dataclasses.fields(cls)})
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{path}: the file is damaged; delete it and run again, and the checkpoint will "
                "restore it"
            ) from None
        raise UserError(
            f"{path}: format {stored['format']} is from a newer fedcore; upgrade fedcore"
        )
