"""The metrics that a study can show, under the names that results use."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    title: str
    better: Literal["higher", "lower"] | None  # None for a plain fact
    meaning: str
    by_round: bool = True  # whether a run's history has it
    digits: int = 2
    prefixed: bool = False  # printed as 1.23 k, 45.6 M, 789 G


def _total(title: str, better: Literal["lower"] | None, meaning: str, digits: int = 1) -> Metric:
    return Metric(title, better, meaning, by_round=False, digits=digits)


def _cost(title: str, meaning: str) -> Metric:
    return Metric(title, "lower", meaning, by_round=False, prefixed=True)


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
    # Where each client is scored, all at the round with the lowest validation loss.
    "weighted-accuracy": Metric(
        "Weighted accuracy", "higher", "the participants' test accuracy in percent, by test size"
    ),
    "unseen-accuracy": Metric(
        "Unseen accuracy", "higher", "the same of clients that never trained"
    ),
    "calibrated-unseen-accuracy": Metric(
        "Unseen, calibrated", "higher", "with BatchNorm statistics from their training samples"
    ),
    "accuracy-gap": Metric("Accuracy gap", "higher", "unseen minus weighted"),
    "uniform-accuracy": Metric("Uniform accuracy", "higher", "plain mean over the participants"),
    "accuracy-std": Metric("Accuracy std", "lower", "their population standard deviation"),
    "bottom-decile-accuracy": Metric(
        "Bottom decile", "higher", "of the participant a tenth of the way up from the worst"
    ),
    "macro-f1": Metric("Macro F1", "higher", "in percent, plain mean over the participants"),
    "weighted-loss": Metric(
        "Weighted loss", "lower", "test cross-entropy, or squared error of ratings", digits=3
    ),
    "unseen-loss": Metric("Unseen loss", "lower", "of clients that never trained", digits=3),
    "loss-gap": Metric("Loss gap", "lower", "unseen minus weighted", digits=3),
    "uniform-loss": Metric("Uniform loss", "lower", "plain mean over the participants", digits=3),
    "loss-std": Metric("Loss std", "lower", "their population standard deviation", digits=3),
    "worst-decile-loss": Metric(
        "Worst decile", "lower", "of the participant a tenth of the way from the worst", digits=3
    ),
    "validation-accuracy": Metric("Validation accuracy", "higher", "in percent, weighted by size"),
    "validation-loss": Metric("Validation loss", "lower", "weighted by size", digits=3),
    "best-round": _total("Best round", "lower", "that of the lowest validation loss"),
    "convergence-round": _total("Last round", "lower", "where it stopped early, or else the limit"),
    "stopped-early": Metric("Stopped", None, "share of runs that stopped early", by_round=False),
    "flops": _cost("FLOPs", "of all clients' forward and backward passes, scoring included"),
    "training-flops": _cost("Training FLOPs", "without scoring and fine-tuning"),
    "communication-bytes": _cost("Bytes", "sent both ways in all rounds"),
    "upload-bytes": _cost("Bytes up", "sent by all clients in all rounds"),
    "download-bytes": _cost("Bytes down", "sent to all clients in all rounds"),
    "virtual-seconds": Metric("Virtual seconds", "lower", "on the devices' clock", prefixed=True),
    "run-seconds": _total("Seconds", "lower", "wall time of the rounds"),
    "mean-memory-mb": _total("Mean MB", "lower", "resident memory of the whole process", 0),
    "peak-memory-mb": _total("Peak MB", "lower", "the highest of its samples, 20 a second", 0),
    "epsilon": _total("Nominal ε", None, "NbAFL's budget, where its analysis covers the run", 0),
    "clients": _total("Clients", None, "participants and unseen", 0),
    "mean-size": _total("Mean size", None, "a client's samples, in all three splits"),
    "size-std": _total("Size std", None, "their population standard deviation"),
    "label-distance": _total(
        "Label distance", None, "mean Jensen-Shannon distance of two clients' training labels", 3
    ),
    "zero-loss": _total(
        "Loss of 0", None, "the participants' squared test error if 0 is always predicted", 3
    ),
    "unseen-zero-loss": _total("Unseen loss of 0", None, "the same for the unseen clients", 3),
    "parameters": _total("Parameters", None, "of the model", 0),
}
# What a study's `accuracy` and `loss` stand for where each client is scored.
OVER_CLIENTS = {"accuracy": "weighted-accuracy", "loss": "weighted-loss"}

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
