"""`--config replay=True`: changes a study so that each run follows its paper's code."""

from dataclasses import replace

from fedcore.reproduction.replay import Replay
from fedcore.studies.grid import Cell, Grid
from fedcore.util.errors import NotApplicableError

SUFFIX = "_as_published"  # of the study's name, and so of its table and figures
_CAPTION = "As published: these runs follow the paper's code where it departs from a definition."


def as_published(grid: Grid, replay: Replay) -> Grid | None:
    """Return the grid with the papers' variants, or None if none applies to any of its runs."""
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
