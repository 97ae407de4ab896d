"""The choice of the reported round in pFL-Bench's code (core/monitors/monitor.py)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedcore.plugin import Array, Evaluations, RoundChoice, Spec

Row = dict[str, float]
Summary = Callable[[str, Array, Array], Row]  # from a score's name, its values and the sizes


@dataclass(frozen=True)
class PflRounds(RoundChoice):
    """Each kind of mean has its own best round, and a new lowest test loss can also make one.

    Outside MovieLens the code watches the sum of a client's losses, and weights that sum by the
    client's size once more. Whether a test loss overwrites the accuracy depends on the order of
    a Python set, which changes from process to process. Here the losses always come first.
    """

    name, title = "pfl-rounds", "Best rounds"
    replays = "pFL-Bench"

    def stopping_loss(self, losses: Array, sizes: Array, spec: Spec) -> float:
        squared = spec.dataset.classes and not pools(spec)
        return float(np.average(losses, weights=sizes**2 if squared else sizes))

    def reported(self, participants: Evaluations, unseen: Evaluations, spec: Spec) -> Row:
        if pools(spec):
            participants = as_one_client(participants)
        kind = "accuracy" if spec.dataset.classes else "loss"
        score = "test accuracy" if spec.dataset.classes else "test mean loss"
        metrics = {f"weighted-{kind}": best(participants, weighted, spec)[score]}
        if not pools(spec):
            metrics[f"uniform-{kind}"] = best(participants, uniform, spec)[score]
            fairness = best(participants, spread, spec)
            metrics[f"{kind}-std"] = fairness[f"{score} std"]
            if spec.dataset.classes:
                metrics["bottom-decile-accuracy"] = fairness[f"{score} bottom"]
            else:
                metrics["worst-decile-loss"] = fairness[f"{score} top"]
        if unseen.test_sizes.any() and unseen.validation_sizes.any():
            metrics[f"unseen-{kind}"] = best(unseen, weighted, spec)[score]
            metrics[f"{kind}-gap"] = metrics[f"unseen-{kind}"] - metrics[f"weighted-{kind}"]
        return metrics


def pools(spec: Spec) -> bool:
    return bool(spec.method.baseline and spec.method.baseline.pools)


def as_one_client(scores: Evaluations) -> Evaluations:
    def mean(table: Array, sizes: Array) -> Array:
        return np.nansum(table * sizes, axis=1, keepdims=True) / sizes.sum()

    return Evaluations(
        mean(scores.validation_loss, scores.validation_sizes),
        mean(scores.test_loss, scores.test_sizes),
        mean(scores.test_accuracy, scores.test_sizes),
        scores.stopped[:, :1],
        scores.validation_sizes.sum(keepdims=True),
        scores.test_sizes.sum(keepdims=True),
    )


def weighted(name: str, values: Array, sizes: Array) -> Row:
    return {name: float(np.average(values, weights=sizes))}


def uniform(name: str, values: Array, sizes: Array) -> Row:
    return {name: float(values.mean())}


def spread(name: str, values: Array, sizes: Array) -> Row:
    ordered, count = np.sort(values), len(values)
    row = {
        f"{name} std": ordered.std(),
        f"{name} bottom": ordered[count // 10],
        f"{name} top": ordered[9 * count // 10],
    }
    # The code moves each watched entry to the front in turn, which reverses them.
    return dict(reversed(row.items())) if name.startswith("validation") else row


def best(scores: Evaluations, summary: Summary, spec: Spec) -> Row:
    """What the server has stored for one kind of summary when the run ends."""
    tables = tables_of(scores, spec)
    if spec.method.baseline and not pools(spec):
        tables = with_own_best_rounds(tables, scores.stopped)
    rows = []
    for index in range(len(tables["validation loss"])):
        row: Row = {}
        for name, table in tables.items():
            sizes = scores.validation_sizes if name.startswith("validation") else scores.test_sizes
            row |= summary(name, table[index][sizes > 0], sizes[sizes > 0])
        rows.append(row)
    return stored(rows)


def tables_of(scores: Evaluations, spec: Spec) -> dict[str, Array]:
    """What the clients send, in the order in which the code goes through it."""
    if not spec.dataset.classes:
        return {"validation loss": scores.validation_loss, "test mean loss": scores.test_loss}
    return {
        "validation loss": scores.validation_loss * scores.validation_sizes,
        "test summed loss": scores.test_loss * scores.test_sizes,
        "test mean loss": scores.test_loss,
        "test accuracy": scores.test_accuracy,
    }


def stored(rows: list[Row]) -> Row:
    """Any loss that falls below its stored value overwrites itself and every later entry."""
    kept = dict(rows[0])
    for row in rows[1:]:
        overwrites = False
        for name, value in row.items():
            overwrites = overwrites or ("loss" in name and value < kept[name])
            if overwrites:
                kept[name] = value
    return kept


def with_own_best_rounds(tables: dict[str, Array], stopped: Array) -> dict[str, Array]:
    """An isolated client that has stopped sends what it has stored, at each later evaluation."""
    if stopped[-1].all():  # the code's server goes on asking until the last round
        tables = {name: np.vstack([table, table[-1]]) for name, table in tables.items()}
    tables = {name: table.copy() for name, table in tables.items()}
    for client in np.flatnonzero(stopped[-1]):
        count = int(stopped[:, client].argmax()) + 1
        rows = [{name: table[k, client] for name, table in tables.items()} for k in range(count)]
        for name, value in stored(rows).items():
            tables[name][count:, client] = value
    return tables
