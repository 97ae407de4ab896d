"""`--config replay=True`: a study with each run as its paper's code makes it."""

from dataclasses import replace

from fedcore.reproduction.replay import Replay
from fedcore.studies.study import Cell, Expanded
from fedcore.util.errors import NotApplicableError

SUFFIX = "_as_published"  # of the study's name, and so of its table and figures
_CAPTION = "As published: these runs follow the paper's code where it departs from a definition."


def as_published(grid: Expanded, replay: Replay) -> Expanded | None:
    """None if no variant applies to any run of the study."""
    if not any(map(replay.variants_of, grid.runs.values())):
        return None
    study = grid.study
    figures = {
        name: replace(figure, caption=f"{figure.caption.strip()} {_CAPTION}".strip())
        for name, figure in study.figures.items()
    }
    caption = f"{study.caption.strip()} {_CAPTION}".strip()
    study = replace(study, title=f"{study.title}, as published", caption=caption, figures=figures)
    return replace(grid, study=study, cells=[_replayed(cell, replay) for cell in grid.cells])


def _replayed(cell: Cell, replay: Replay) -> Cell:
    try:
        specs = {domain: replay.published(spec) for domain, spec in cell.specs.items()}
        cleans = {domain: replay.published(spec) for domain, spec in cell.cleans.items()}
    except NotApplicableError as error:
        return replace(cell, specs={}, cleans={}, reason=error.footnote)
    return replace(cell, specs=specs, cleans=cleans)
