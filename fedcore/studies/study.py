"""A study's file: a grid of runs, and the table and figures to make from them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from fedcore.studies.layout import FigureLayout, TableLayout
from fedcore.studies.settings import Names, named_file
from fedcore.util.errors import UserError, located
from fedcore.util.files import read_yaml
from fedcore.util.options import Options, validate

Track = Literal["adaptation", "trust", "reasoning", "personalisation", "cost"]
TRACKS = list(get_args(Track))


@dataclass(frozen=True)
class Runs(Options):
    """A fragment of a spec that all runs share, and the axes along which they differ."""

    base: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, Any] = field(default_factory=dict)
    note: str = ""  # for the notes below the table, such as what a preset's budget cannot show


@dataclass(frozen=True, kw_only=True)
class Study(Runs):
    """The keys of a study's file, which `docs/workflow.md` explains."""

    title: str
    table: TableLayout
    caption: str = ""  # its first sentence goes into the table's caption, and the rest into notes
    track: Track | None = None  # the column of the report's overview that it counts for
    plugins: Names | None = None
    tune: Any = None  # as in a spec
    runs_of: str | None = None  # another study, whose runs this one shows
    # For each component named here, options that it has in every cell and that no label shows.
    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    presets: dict[str, Runs] = field(default_factory=dict)  # what each preset changes
    figures: dict[str, FigureLayout] = field(default_factory=dict)

    @property
    def shown_metrics(self) -> set[str]:
        """The names of the metrics in the table and the figures."""
        figures = self.figures.values()
        x_axes = [each.against for each in figures if each.kind == "scatter" and each.against]
        return {*self.table.metrics, *(each.metric for each in figures), *x_axes}


def load_study(path: Path) -> tuple[Study, Study]:
    """Return the study in this file, and the study that defines its runs.

    The two differ only under `runs_of`. The first then has the second's grid and settings.
    """
    given = read_yaml(path)
    with located(path):
        study = validate(Study, given)
        if study.runs_of is None:
            return study, study
        if study.base or study.grid or study.presets:
            raise UserError("runs_of: it takes the place of `base`, `grid` and `presets`; keep one")
        if study.options:
            raise UserError(f"options: the runs are {study.runs_of}'s; set them in that study")
        owner_file = named_file(path.parent, study.runs_of, "runs_of")
        if "runs_of" in read_yaml(owner_file):
            raise UserError(f"runs_of: {study.runs_of} has no runs of its own; name one that has")
    owner, _ = load_study(owner_file)
    shared = {key: getattr(owner, key) for key in ("base", "grid", "tune", "options", "presets")}
    return replace(study, plugins=[*(owner.plugins or ()), *(study.plugins or ())], **shared), owner
