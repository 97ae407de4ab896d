"""The metrics that a study can show, under the names that results use."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from fedcore.core.task import Metric

# The titles of metrics whose unit neither their title nor their meaning tells.
_IN_POINTS = ("Decline", "Deviation", "Accuracy gap", "Accuracy std")
_IN_PERCENT = ("Bottom decile", "Unseen, calibrated", "Composition", "Longer", "Voted")


class Description(NamedTuple):
    """How tables and figures show a metric."""

    title: str
    better: Literal["higher", "lower"] | None  # None for a plain fact
    meaning: str
    by_round: bool = True  # whether a run's history has it
    digits: int = 2
    prefixed: bool = False  # printed as 1.23 k, 45.6 M, 789 G

    @property
    def unit(self) -> str:
        """What a figure's axis adds to the title."""
        if self.title in _IN_POINTS:
            return "points"
        words = f"{self.title} {self.meaning}".lower()
        return (
            "%"
            if "percent" in words or "accuracy" in self.title.lower() or self.title in _IN_PERCENT
            else ""
        )


def _total(
    title: str, better: Literal["lower"] | None, meaning: str, digits: int = 1
) -> Description:
    return Description(title, better, meaning, by_round=False, digits=digits)


def _rate(title: str, meaning: str) -> Description:
    return Description(title, "higher", meaning, by_round=False)


def _cost(title: str, meaning: str) -> Description:
    return Description(title, "lower", meaning, by_round=False, prefixed=True)


_BUILT_IN = {
    "accuracy": Description(
        "Accuracy", "higher", "test accuracy in percent, averaged over the last five rounds"
    ),
    "mean-accuracy": Description(
        "Mean accuracy", "higher", "plain mean of the domains' accuracies"
    ),
    "domain-accuracy": Description(
        "Each domain", "higher", "its test accuracy in percent, averaged over the last five rounds"
    ),
    "performance-deviation": Description(
        "Deviation", "lower", "population standard deviation of the domains' accuracies"
    ),
    "out-client-accuracy": Description(
        "Each domain",
        "higher",
        "accuracy on it in percent when it had no client, averaged over the last five rounds",
    ),
    "mean-out-client-accuracy": Description(
        "Mean accuracy", "higher", "plain mean over the held-out domains"
    ),
    "loss": Description(
        "Loss", "lower", "the task's test loss over the last five rounds", digits=3
    ),
    "accuracy-decline": Description(
        "Decline",
        "lower",
        "points lost against the same seed with no attack and the plain mean",
        by_round=False,
    ),
    "attacker-share": Description(
        "Attackers' share", "lower", "percent of the aggregate that came from attackers"
    ),
    "attack-success-rate": Description(
        "Success",
        "lower",
        "percent of all triggered test samples that get the attacker's output",
    ),
    "non-target-success-rate": Description(
        "Non-target success",
        "lower",
        "percent of other classes' triggered test images given the target class",
    ),
    "backdoor-lifespan": _total(
        "Lifespan", "lower", "rounds from the attack's end to the last with over 50 % success"
    ),
    "true-positive-rate": _rate("Attackers caught", "percent of their updates that were rejected"),
    "false-positive-rate": _total("Honest rejected", "lower", "percent of their updates", 2),
    "rounds-to-target": _total("Rounds to target", "lower", "until the accuracy first reached it"),
    "bytes-to-target": _cost("Bytes to target", "sent both ways until then"),
    "contribution-match": Description(
        "Contribution match",
        "higher",
        "cosine between the clients' weights and the accuracy lost without each, in the last round",
        by_round=False,
        digits=3,
    ),
    "shapley-match": Description(
        "Shapley match",
        "higher",
        "cosine between the clients' weights and their Shapley values, in the last round",
        by_round=False,
        digits=3,
    ),
    # Of what a language model writes after the last round.
    "composition-accuracy": _rate("Composition", "accuracy on three or more different operations"),
    "long-accuracy": _rate("Longer", "accuracy on longer problems than any that was trained on"),
    "long-validation-accuracy": _rate("Longer, validation", "the same on validation problems"),
    "self-consistency": _rate("Voted", "accuracy of the commonest of five sampled answers"),
    "step-validity": _rate("Validity", "percent of the written steps that are true"),
    "trace-coherence": _rate("Coherence", "percent of traces that lead from question to answer"),
    "faithfulness": _rate("Faithfulness", "percent of right answers that follow an edited step"),
    "answer-sensitivity": _rate("Sensitivity", "percent of answers that an edited step changes"),
    "canary-exposure": _total("Exposure", "lower", "in bits; 1.44 is chance and 13.29 the most", 2),
    "canary-extraction": _total("Extraction", "lower", "percent of secrets written in full", 2),
    # Where each client is scored, all at the round with the lowest validation loss.
    "weighted-accuracy": Description(
        "Weighted accuracy", "higher", "the participants' test accuracy in percent, by test size"
    ),
    "unseen-accuracy": Description(
        "Unseen accuracy", "higher", "the test accuracy of clients that never trained"
    ),
    "calibrated-unseen-accuracy": Description(
        "Unseen, calibrated", "higher", "with BatchNorm statistics from their training samples"
    ),
    "accuracy-gap": Description("Accuracy gap", "higher", "unseen minus weighted"),
    "uniform-accuracy": Description(
        "Uniform accuracy", "higher", "plain mean over the participants"
    ),
    "accuracy-std": Description("Accuracy std", "lower", "their population standard deviation"),
    "bottom-decile-accuracy": Description(
        "Bottom decile", "higher", "of the participant a tenth of the way up from the worst"
    ),
    "macro-f1": Description(
        "Macro F1", "higher", "in percent; where clients are scored, their plain mean"
    ),
    "pooled-macro-f1": Description(
        "Pooled macro F1", "higher", "in percent, of all participants' test samples together"
    ),
    "weighted-loss": Description(
        "Weighted loss", "lower", "test cross-entropy, or squared error in regression", digits=3
    ),
    "unseen-loss": Description("Unseen loss", "lower", "of clients that never trained", digits=3),
    "loss-gap": Description("Loss gap", "lower", "unseen minus weighted", digits=3),
    "uniform-loss": Description(
        "Uniform loss", "lower", "plain mean over the participants", digits=3
    ),
    "loss-std": Description("Loss std", "lower", "their population standard deviation", digits=3),
    "worst-decile-loss": Description(
        "Worst decile", "lower", "of the participant a tenth of the way from the worst", digits=3
    ),
    "validation-accuracy": Description(
        "Validation accuracy", "higher", "in percent, weighted by size"
    ),
    "validation-loss": Description("Validation loss", "lower", "weighted by size", digits=3),
    "best-round": _total("Best round", "lower", "that of the lowest validation loss"),
    "convergence-round": _total("Last round", "lower", "where it stopped early, or else the limit"),
    "stopped-early": Description(
        "Stopped", None, "share of runs that stopped early", by_round=False
    ),
    "flops": _cost("FLOPs", "of all clients' forward and backward passes, scoring included"),
    "training-flops": _cost("Training FLOPs", "without scoring and fine-tuning"),
    "communication-bytes": _cost("Bytes", "sent both ways in all rounds"),
    "upload-bytes": _cost("Bytes up", "sent by all clients in all rounds"),
    "download-bytes": _cost("Bytes down", "sent to all clients in all rounds"),
    "virtual-seconds": Description(
        "Virtual seconds", "lower", "on the devices' clock", prefixed=True
    ),
    "run-seconds": _total("Seconds", "lower", "wall time of the rounds"),
    "mean-memory-mb": _total("Mean MB", "lower", "resident memory of the whole process", 0),
    "peak-memory-mb": _total("Peak MB", "lower", "the highest of its samples, 20 a second", 0),
    "epsilon": _total("ε", None, "the privacy budget at the run's δ; NbAFL's is only nominal", 2),
    "noise-multiplier": _total("Noise", None, "its deviation over the clipping bound", 2),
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
    "parameters": _total("Parameters", None, "of the model, without frozen ones", 0),
}


class _Catalogue(Mapping[str, Description]):
    """The built-in descriptions, and those of the metrics that plugins have registered."""

    def __getitem__(self, name: str) -> Description:
        return _BUILT_IN.get(name) or self._of_components()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._of_components() | _BUILT_IN)

    def __len__(self) -> int:
        return len(self._of_components() | _BUILT_IN)

    def _of_components(self) -> dict[str, Description]:
        found = {}
        for name, metric in Metric.registered().items():
            unit = f"in {metric.unit}" if metric.unit else ""
            meaning = ", ".join(filter(None, [metric.meaning or "on the test samples", unit]))
            found[name] = Description(metric.title, metric.better, meaning, digits=metric.digits)
            if name not in _BUILT_IN:
                found[f"unseen-{name}"] = found[name]._replace(title=f"{metric.title}, unseen")
                validated = f"{metric.title}, validation"
                found[f"validation-{name}"] = found[name]._replace(title=validated)
        return found


METRICS = _Catalogue()

# What the command line prints of a run that has many metrics.
HEADLINES = (
    *("weighted-accuracy", "unseen-accuracy", "weighted-loss", "unseen-loss"),
    *("auroc", "auprc", "rmse", "mae", "r2"),
    *("answer-accuracy", "step-validity", "trace-coherence", "faithfulness"),
)

# A table has a column of these for each domain.
BY_DOMAIN = ("domain-accuracy", "out-client-accuracy")
# Asking for one of these runs each cell once for each domain, with that domain held out.
LEAVE_ONE_OUT = {"out-client-accuracy", "mean-out-client-accuracy"}
IN_FEDERATION = {"accuracy", "domain-accuracy", "mean-accuracy", "performance-deviation"}

# What a result can hold for each client.
PER_CLIENT = {
    "weight": "Weight",
    "leave-one-out": "Accuracy lost without it",
    "shapley": "Shapley value",
}


def stored_as(metric: str) -> str:
    """Return the name under which a single run's result has this metric."""
    return "accuracy" if metric in (*BY_DOMAIN, *LEAVE_ONE_OUT) else metric
