"""A reproduction study in a plan: which of its runs to train."""

from dataclasses import dataclass
from pathlib import Path

from fedcore.core.spec import Spec
from fedcore.reproduction.measured import read_measured
from fedcore.reproduction.protocol import PROTOCOLS
from fedcore.reproduction.study import Reproduction
from fedcore.studies.selection import Selection
from fedcore.studies.settings import Preset


@dataclass(frozen=True)
class PlannedLedger:
    study: Reproduction
    runs: dict[str, Spec]
    matches: set[tuple[str, str]]  # the selection's names that its runs have

    @property
    def inputs(self) -> list[Path]:
        """The folder's own time tells of a file that was removed."""
        folder = self.study.measured
        return [*self.study.sources, *[folder] * folder.is_dir(), *sorted(folder.glob("*.csv"))]


def plan_ledger(
    path: Path,
    preset_name: str,
    preset: Preset,
    seeds: list[int] | None,
    selection: Selection,
    replay: bool = False,
) -> PlannedLedger:
    """A selection narrows what is trained. The ledger always has every cell."""
    study = Reproduction(path)
    read_measured(study.measured)  # a mistake there is better found before the runs than after
    lines = study.lines if preset_name == study.file.trains_under else []
    if replay:  # a cell to which no variant applies is the same both ways
        lines = [study.replayed(line) or line for line in lines if not line.further]
    matches = [selection.matches(line.givens[0]) if selection.wanted else set() for line in lines]
    chosen = [line for line, found in zip(lines, matches, strict=True) if selection.admits(found)]
    by_paper = {
        paper: seeds or preset.protocols.get(protocol, preset).seeds
        for paper, protocol in PROTOCOLS.items()
    }
    return PlannedLedger(study, study.runs(by_paper, chosen), set().union(*matches))
