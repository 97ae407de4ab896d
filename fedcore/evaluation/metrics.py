"""The metrics that a study can show, under the names that results use."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    title: str
    better: Literal["higher", "lower"]
    meaning: str
    by_round: bool = True  # whether a run's history has it
    digits: int = 2


METRICS = {
    "accuracy": Metric(
        "Accuracy", "higher", "test accuracy in percent, averaged over the last five rounds"
    ),
    "loss": Metric("Loss", "lower", "test cross-entropy over the last five rounds", digits=3),
    "accuracy-decline": Metric(
        "Decline",
        "lower",
        "points lost against the same seed with no attack and the plain mean",
        by_round=False,
    ),
    "attacker-share": Metric(
        "Attackers' share", "lower", "percent of the aggregate that came from attackers"
    ),
}
