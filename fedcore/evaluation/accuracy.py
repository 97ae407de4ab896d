"""ATR-Bench's scoring: the global model on the shared test set, after every round."""

import math
from statistics import fmean

from fedcore.engine.state import Server

LAST_ROUNDS = 5
_BOOKKEEPING = ("round", "seconds", "dropped")


def evaluate(server: Server) -> dict[str, float] | None:
    """This round's metrics; None if the model's outputs are not finite."""
    federation = server.federation
    (score,) = federation.trainer.score([server.query(federation.test)])
    if not math.isfinite(score.loss):
        return None
    return {"accuracy": score.accuracy, "loss": score.loss}


def summarise(history: list[dict[str, float]]) -> dict[str, float]:
    """Each metric's mean over the last rounds. No round is ever picked by its test score."""
    names = [name for name in history[-1] if name not in _BOOKKEEPING]
    metrics = {name: fmean(row[name] for row in history[-LAST_ROUNDS:]) for name in names}
    if "attacker-share" in metrics:  # a rule is judged on every round, not on how it ended
        metrics["attacker-share"] = fmean(row["attacker-share"] for row in history)
    return metrics
