"""Chooses which runs of a reproduction study to train. Its table is called the ledger."""

from dataclasses import dataclass
from pathlib import Path

from fedcore.core.spec import Spec
from fedcore.reproduction.measured import read_measured
from fedcore.reproduction.protocol import PROTOCOLS
from fedcore.reproduction.study import Reproduction
from fedcore.studies.selection import Matches, Selection
from fedcore.studies.settings import Preset


@dataclass(frozen=True)
class PlannedLedger:
    """A reproduction study, with the runs that this call trains for it."""

    study: Reproduction
    runs: dict[str, Spec]
    matches: Matches  # the names in the user's selection that its runs have

    @property
    def inputs(self) -> list[Path]:
        """The files from which the ledger is built, apart from the results."""
        folder = self.study.measured
        if not folder.is_dir():
            return list(self.study.sources)
        # The folder's own modification time shows that a file was removed.
        return [*self.study.sources, folder, *sorted(folder.glob("*.csv"))]


def plan_ledger(
    path: Path,
    preset_name: str,
    preset: Preset,
    seeds: list[int] | None,
    selection: Selection,
    replay: bool = False,
) -> PlannedLedger:
    """Return the study with its selected runs. The ledger still shows every cell."""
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
