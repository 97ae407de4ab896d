"""What components may ask of the trainer."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Fallbacks:
    """What a run has given up to fit the GPU. Each holds for the rest of the run."""

    most_models: int | None = None  # that train or are scored together
    most_rows: int | None = None  # that one model scores at a time
    aggregates_on_cpu: bool = False

    def warnings(self) -> list[str]:
        notes = []
        if self.most_models or self.most_rows:
            notes.append("The GPU's memory ran out, so the run went on in smaller pieces.")
        if self.aggregates_on_cpu:
            notes.append("The GPU's memory ran out, so updates were aggregated on the CPU.")
        return notes
