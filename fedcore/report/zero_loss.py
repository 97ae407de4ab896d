"""Footnotes for squared errors that are no better than those of always predicting 0."""

from typing import NamedTuple

import pandas as pd

# An untrained model predicts small random numbers, so it may beat 0 by a little.
_MARGIN = 0.01


class _Group(NamedTuple):
    """A group of clients, with the names of its loss and of the loss of predicting 0."""

    title: str
    loss: str
    zero_loss: str
    marked: tuple[str, ...]  # the metrics whose cells get the footnote


_GROUPS = (
    _Group(
        "participants",
        "weighted-loss",
        "zero-loss",
        ("weighted-loss", "uniform-loss", "worst-decile-loss", "loss-std", "loss-gap"),
    ),
    _Group("unseen clients", "unseen-loss", "unseen-zero-loss", ("unseen-loss", "loss-gap")),
)


def losses_by_run(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return a row of losses for each run that recorded the loss of predicting 0."""
    names = [name for group in _GROUPS for name in (group.loss, group.zero_loss)]
    losses = metrics[metrics["metric"].isin(names)]
    by_run = losses.pivot(index="run", columns="metric", values="value").reindex(columns=names)
    return by_run.dropna(subset="zero-loss")


def zero_loss_notes(metric: str, runs: list[str], losses: pd.DataFrame) -> list[str]:
    """Return the footnotes of the cell that shows the mean of this metric over these runs."""
    notes = []
    for group in _GROUPS:
        if metric in group.marked:
            means = losses.reindex(runs).mean()
            if means[group.loss] >= (1 - _MARGIN) * means[group.zero_loss]:
                notes.append(
                    f"The {group.title} do no better than always predicting 0, which has a loss "
                    f"of {means[group.zero_loss]:.3g} on their test data."
                )
    return notes
