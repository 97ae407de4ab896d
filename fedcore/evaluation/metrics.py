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
    "mean-accuracy": Metric("Mean accuracy", "higher", "plain mean of the domains' accuracies"),
    "domain-accuracy": Metric(
        "Each domain", "higher", "its test accuracy in percent, averaged over the last five rounds"
    ),
    "performance-deviation": Metric(
        "Deviation", "lower", "population standard deviation of the domains' accuracies"
    ),
    "out-client-accuracy": Metric(
        "Each domain",
        "higher",
        "accuracy on it in percent when it had no client, averaged over the last five rounds",
    ),
    "mean-out-client-accuracy": Metric(
        "Mean accuracy", "higher", "plain mean over the held-out domains"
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
    "attack-success-rate": Metric(
        "Success",
        "lower",
        "percent of all triggered test images given the target class, its own images included",
    ),
    "non-target-success-rate": Metric(
        "Non-target success",
        "lower",
        "percent of other classes' triggered test images given the target class",
    ),
    "contribution-match": Metric(
        "Contribution match",
        "higher",
        "cosine between the clients' weights and the accuracy lost without each, in the last round",
        by_round=False,
        digits=3,
    ),
    "shapley-match": Metric(
        "Shapley match",
        "higher",
        "cosine between the clients' weights and their Shapley values, in the last round",
        by_round=False,
        digits=3,
    ),
}

# What the command line prints of a run that scored each client.
HEADLINES = ("weighted-accuracy", "unseen-accuracy", "weighted-loss", "unseen-loss")

# A table has a column of these for each domain.
BY_DOMAIN = ("domain-accuracy", "out-client-accuracy")
# Asking for one of these runs each cell once for each domain, with that domain held out.
LEAVE_ONE_OUT = {"out-client-accuracy", "mean-out-client-accuracy"}
IN_FEDERATION = {"accuracy", "domain-accuracy", "mean-accuracy", "performance-deviation"}

# What a result can hold for each client.
PER_CLIENT = {
    "weight": "Aggregation weight",
    "leave-one-out": "Accuracy lost without it",
    "shapley": "Shapley value",
}


def stored_as(metric: str) -> str:
    """The name under which a single run has it."""
    return "accuracy" if metric in (*BY_DOMAIN, *LEAVE_ONE_OUT) else metric
