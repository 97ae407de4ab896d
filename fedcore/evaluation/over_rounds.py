"""Metrics of a whole run that follow from its history, under every protocol."""

import math
from statistics import fmean

from fedcore.core.evaluator import Metrics
from fedcore.core.spec import Spec
from fedcore.core.state import Round, Server

_BYTES = ("upload-bytes", "download-bytes")
_RATES = {"true-positive-rate": "attackers", "false-positive-rate": "honest"}
# What a round's row counts, as opposed to what it scores.
COUNTS = (*_BYTES, "judged-attackers", "rejected-attackers", "judged-honest", "rejected-honest")
_SUCCESS, _ALIVE = "non-target-success-rate", 50  # percent


def counts_of(played: Round, before: Server) -> Metrics:
    """Return a round's bytes, and how many updates a screening rule saw and turned away."""
    moved = (played.uploads, played.downloads)
    row = {name: float(sum(each.values())) for name, each in zip(_BYTES, moved, strict=True)}
    if before.federation.spec.aggregator.screens:
        judged = played.counted | played.rejected
        attackers = judged.intersection(before.attackers)
        for name, clients in (("attackers", attackers), ("honest", judged - attackers)):
            row[f"judged-{name}"] = len(clients)
            row[f"rejected-{name}"] = len(clients & played.rejected)
    return row


def totals(history: list[Metrics], spec: Spec) -> Metrics:
    """Return the metrics that need every round. A run from before rows had them gets none."""
    sums = {
        name: sum(row[name] for row in history)
        for name in COUNTS
        if all(name in row for row in history)
    }
    metrics = {name: sums[name] for name in _BYTES if name in sums}
    if metrics:
        metrics["communication-bytes"] = sum(metrics.values())
    for rate, group in _RATES.items():
        if sums.get(f"judged-{group}"):
            metrics[rate] = 100 * sums[f"rejected-{group}"] / sums[f"judged-{group}"]
    if all("attacker-share" in row for row in history):
        # A rule is judged on every round of the attack, not on how it ended.
        attacked = [row for row in history if spec.attack.acts_in(int(row["round"]))]
        metrics["attacker-share"] = fmean(row["attacker-share"] for row in attacked or history)
    if "virtual-seconds" in history[-1]:
        metrics["virtual-seconds"] = history[-1]["virtual-seconds"]
    if successes := _successes_after_the_attack(history, spec):
        alive = (rounds for rounds, success in successes.items() if success > _ALIVE)
        metrics["backdoor-lifespan"] = max(alive, default=0)
    return metrics | _to_target(history, spec)


def warnings_about(history: list[Metrics], spec: Spec) -> list[str]:
    successes = _successes_after_the_attack(history, spec)
    if successes and successes[max(successes)] > _ALIVE:
        return ["The backdoor was still alive at the end, so its lifespan is at least this long."]
    return []


def _successes_after_the_attack(history: list[Metrics], spec: Spec) -> dict[float, float]:
    """Return the backdoor's success by the number of rounds since the attackers left."""
    _, last = spec.attack.window
    scored = (row for row in history if _SUCCESS in row)
    return {row["round"] - last: row[_SUCCESS] for row in scored if row["round"] > last}


def _to_target(history: list[Metrics], spec: Spec) -> Metrics:
    if spec.measure.target is None:
        return {}
    accuracy, moved = spec.procedure.reported_as(spec.task.metrics[0], spec.task), 0.0
    for row in history:
        moved += sum(row[name] for name in _BYTES)
        if row.get(accuracy, -math.inf) >= spec.measure.target:
            return {"rounds-to-target": row["round"], "bytes-to-target": moved}
    return {}
