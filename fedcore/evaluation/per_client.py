"""pFL-Bench's scoring: each client on its own splits, at the round that validation picks."""

import math
from collections.abc import Collection
from contextlib import AbstractContextManager

import numpy as np

from fedcore.core.evaluator import Evaluations, Evaluator, Metrics, PerClient
from fedcore.core.state import Federation, Round, State
from fedcore.evaluation.client_scores import (
    BAITS,
    Splits,
    baits_of,
    prepared_for_scoring,
    score_clients,
)
from fedcore.evaluation.client_statistics import over_clients, weighted
from fedcore.evaluation.costs import Costs
from fedcore.evaluation.facts import task_facts
from fedcore.evaluation.stopping import EarlyStopping
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

_LOGGED = ("validation-loss", "test-loss", "test-accuracy", "stopped")


class PerClientEvaluator(Evaluator):
    """Scores every honest and unseen client. Attackers have no say in when the run stops."""

    def __init__(self, federation: Federation, order: list[int]) -> None:
        super().__init__(federation)
        spec, ids = federation.spec, np.arange(len(order))
        self._order, self._patience = order, spec.train.patience
        self._unseen = ids >= spec.participants
        self._honest = ~self._unseen & ~np.isin(ids, federation.attackers)
        self._splits = {"validation": federation.validation, "test": federation.tests}
        self._baits = baits_of(federation)
        splits = self._splits | self._baits
        self._sizes = {name: np.array(list(map(len, each))) for name, each in splits.items()}
        for name in ("validation", "test"):
            if not self._sizes[name][self._honest].any():
                raise UserError(
                    f"partition: no participant has a {name} sample; give the clients more"
                )
        self._stop_alone = (
            bool(spec.method.baseline) and not federation.pooled
        )  # each stops by itself
        self._calibrates = spec.model.normalisation == "batch" and bool(federation.private)
        self._choice = spec.method.round_choice
        self._costs = Costs(federation, self.memory)
        self.memory["standing"] = np.array(EarlyStopping.fresh(len(ids) if self._stop_alone else 1))

    @property
    def _stopping(self) -> EarlyStopping:
        return EarlyStopping(*self.memory["standing"])

    @property
    def should_stop(self) -> bool:
        stopped = self._stopping.stopped(self._patience)
        return bool((stopped[self._sizes["validation"] > 0] if self._stop_alone else stopped).all())

    @property
    def retired(self) -> Collection[int]:
        return np.flatnonzero(self._stopping.stopped(self._patience)).tolist()

    def watching(self) -> AbstractContextManager[object]:
        return self._costs.watch.running()

    def score_round(self, before: State, played: Round) -> Metrics | None:
        state, train, row = played.state, self.federation.spec.train, Metrics()
        self._costs.after_training(played)
        if state.server.round % (train.eval_every or 1) == 0 or state.server.round == train.rounds:
            played.state = state = prepared_for_scoring(
                state, np.flatnonzero(self._to_score).tolist()
            )
            scores = self._scores_on(state, self._splits)
            self._costs.after_scoring()
            broken = np.isinf(scores["validation-loss"]) & self._honest
            # A client by itself falls back on its best round, if it has had one.
            if (broken & np.isinf(self._stopping.lowest) if self._stop_alone else broken).any():
                return None
            scores |= self._calibrated(state) | self._scores_on(state, self._baits_now(state))
            self._costs.discard()  # these are no cost of the method
            self._record(scores, state.server.round)
            row = self._summary(self._kept("latest"))
        return row | self._costs.end_round()

    def final_scores(self, history: list[Metrics]) -> tuple[Metrics, PerClient]:
        stopping, best = self._stopping, self._kept("best")
        rounds = {
            "best-round": stopping.best_round,
            "convergence-round": stopping.last_round,
            "stopped-early": stopping.stopped(self._patience),
        }
        metrics = (
            self._summary(best)
            | self._chosen()
            | {name: values.mean() for name, values in rounds.items()}
            | self._costs.totals(history)
            | task_facts(self.federation)
        )
        columns = (
            {name.removeprefix("test-"): values for name, values in best.items()}
            | {f"{name}-size": self._sizes[name] for name in ("validation", "test")}
            | {"unseen": self._unseen, "attacker": ~self._unseen & ~self._honest}
            | self._costs.by_client()
            | (rounds if self._stop_alone else {})
        )
        partition_order = np.argsort(self._order)
        per_client: PerClient = {
            name: [
                v if math.isfinite(v) else None
                for v in values[partition_order].astype(float).tolist()
            ]
            for name, values in columns.items()
            if np.isfinite(values).any() and not name.startswith(("validation-macro", *BAITS))
        }
        return {name: float(value) for name, value in metrics.items()}, per_client

    @property
    def _to_score(self) -> Array:
        """A mask of the clients that are scored."""
        asked = self._honest | self._unseen
        asked[list(self.retired)] = False
        return asked

    def _scores_on(self, state: State, splits: Splits) -> dict[str, Array]:
        if not splits:
            return {}
        asked = self._to_score
        found = score_clients(state, np.flatnonzero(asked).tolist(), splits)
        return {name: _placed(values, asked) for name, values in found.items()}

    def _calibrated(self, state: State) -> dict[str, Array]:
        """Score unseen clients again, with BatchNorm's statistics from their training samples."""
        if not (self._calibrates and self._unseen.any()):
            return {}
        ids, splits = np.flatnonzero(self._unseen).tolist(), {"test": self.federation.tests}
        accuracies = score_clients(state, ids, splits, calibrate=True).get("test-accuracy")
        if accuracies is None:
            return {}
        return {"calibrated-accuracy": _placed(accuracies, self._unseen)}

    def _baits_now(self, state: State) -> Splits:
        attack = self.federation.spec.attack
        return {
            name: [attack.bait_now(samples, state.server) for samples in by_client]
            for name, by_client in self._baits.items()
        }

    def _record(self, scores: dict[str, Array], round: int) -> None:
        losses = scores["validation-loss"]
        if not self._stop_alone:
            losses = np.array([self._stopping_loss(losses)])
        stopping = self._stopping.after(losses, round, self._patience)
        self.memory["standing"] = np.array(stopping)
        for which, now in (("best", stopping.best_round), ("latest", stopping.last_round)):
            for name, values in scores.items():
                old = self.memory.get(f"{which}/{name}", values)
                self.memory[f"{which}/{name}"] = np.where(now == round, values, old)
        if self._choice:
            stopped = np.broadcast_to(stopping.stopped(self._patience), self._honest.shape)
            logged = {"test-accuracy": np.full(len(stopped), np.nan), **scores, "stopped": stopped}
            row = np.array([logged[name] for name in _LOGGED])[:, None]
            earlier = self.memory.get("evaluations", row[:, :0])
            self.memory["evaluations"] = np.concatenate([earlier, row], axis=1)

    def _stopping_loss(self, losses: Array) -> float:
        sizes = self._sizes["validation"]
        if self._choice:
            among = self._honest & (sizes > 0)
            return self._choice.stopping_loss(losses[among], sizes[among], self.federation.spec)
        return self._mean(losses, "validation", self._honest)

    def _chosen(self) -> Metrics:
        """Return the metrics that a part reports from rounds of its own choice."""
        if not self._choice:
            return {}

        def of(group: Array) -> Evaluations:
            validation, test, accuracy, stopped = self.memory["evaluations"][:, :, group]
            sizes = self._sizes["validation"][group], self._sizes["test"][group]
            return Evaluations(validation, test, accuracy, stopped > 0, *sizes)

        return self._choice.reported(of(self._honest), of(self._unseen), self.federation.spec)

    def _kept(self, which: str) -> dict[str, Array]:
        named = ((key.partition("/"), values) for key, values in self.memory.items())
        return {name: values for (first, _, name), values in named if first == which}

    def _mean(self, values: Array, split: str, among: Array) -> float:
        return weighted(values[among], self._sizes[split][among])

    def _summary(self, scores: dict[str, Array]) -> Metrics:
        honest, unseen, metrics = self._honest, self._unseen, Metrics()
        for kind in (metric.name for metric in self.federation.spec.all_metrics):
            tested, validated = scores[f"test-{kind}"], scores[f"validation-{kind}"]
            if kind == "macro-f1":
                metrics[kind] = weighted(tested[honest], np.ones(honest.sum()))
                continue
            metrics[f"unseen-{kind}"] = self._mean(tested, "test", unseen)
            if kind not in ("accuracy", "loss"):
                metrics[kind] = self._mean(tested, "test", honest)
                continue
            with np.errstate(invalid="ignore"):  # a loss may be infinite
                metrics |= over_clients(kind, tested[honest], self._sizes["test"][honest])
            metrics[f"{kind}-gap"] = metrics[f"unseen-{kind}"] - self._mean(tested, "test", honest)
            metrics[f"validation-{kind}"] = self._mean(validated, "validation", honest)
        if (calibrated := scores.get("calibrated-accuracy")) is not None:
            metrics["calibrated-unseen-accuracy"] = self._mean(calibrated, "test", unseen)
        for split in self._baits:
            metrics[BAITS[split]] = self._mean(scores[f"{split}-accuracy"], split, honest)
        return {name: value for name, value in metrics.items() if math.isfinite(value)}


def _placed(values: Array, where: Array) -> Array:
    placed = np.full(len(where), np.nan)
    placed[where] = values
    return placed
