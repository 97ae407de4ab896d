"""pFL-Bench's scoring: each client on its own splits, at the round that validation picks."""

import math
from collections.abc import Collection
from contextlib import AbstractContextManager

import numpy as np

from fedcore.core.evaluator import Evaluations, Evaluator, Metrics, PerClient
from fedcore.core.state import Federation, Round, State, Vectors
from fedcore.evaluation.client_scores import (
    BAITS,
    Scored,
    Splits,
    baits_of,
    prepared_for_scoring,
    score_clients,
)
from fedcore.evaluation.client_statistics import over_clients, weighted
from fedcore.evaluation.costs import Costs
from fedcore.evaluation.facts import task_facts
from fedcore.evaluation.kept_outputs import KeptOutputs
from fedcore.evaluation.stopping import EarlyStopping
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.lazy import torch

_LOGGED = ("validation-loss", "test-loss", "test-accuracy", "stopped")
_MODEL_VECTORS = ("weights", "statistics", "share")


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
        self._calibrates = spec.model.trained_normalisation == "batch" and bool(federation.private)
        self._choice = spec.method.round_choice
        self._outputs = KeptOutputs(federation, self.memory)
        self._pooling = [metric for metric in spec.all_metrics if metric.pools]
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
            scored = self._score(state, self._splits)
            scores = scored.scores
            self._costs.after_scoring()
            broken = np.isinf(scores["validation-loss"]) & self._honest
            # A client by itself falls back on its best round, if it has had one.
            if (broken & np.isinf(self._stopping.lowest) if self._stop_alone else broken).any():
                return None
            scores |= self._calibrated(state) | self._score(state, self._baits_now(state)).scores
            self._costs.discard()  # these are no cost of the method
            self._record(scored, state)
            row = self._summary("latest")
        return row | self._costs.end_round()

    def final_scores(self, history: list[Metrics]) -> tuple[Metrics, PerClient]:
        stopping, best = self._stopping, self._kept("best")
        rounds = {
            "best-round": stopping.best_round,
            "convergence-round": stopping.last_round,
            "stopped-early": stopping.stopped(self._patience),
        }
        metrics = (
            self._summary("best")
            | self._chosen()
            | {name: values.mean() for name, values in rounds.items()}
            | self._costs.totals(history)
            | task_facts(self.federation)
        )
        columns = (
            {name.removeprefix("test-"): values for name, values in best.items()}
            | (self._outputs.by_client(self._pooling, "best", "test") if self._pooling else {})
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

    def reported_models(self, last: State) -> tuple[int, list[Vectors]]:
        if not (kept := self._models_under("model")):  # the clients train alone
            return super().reported_models(last)
        return int(self._stopping.best_round[0]), kept

    def personal_models(self) -> dict[int, list[Vectors]]:
        ids = range(len(self._order)) if self.federation.spec.keep_personal else ()
        return {id: kept for id in ids if (kept := self._models_under(f"personal/{id}"))}

    def _models_under(self, prefix: str) -> list[Vectors]:
        models: list[Vectors] = []
        while f"{prefix}/{len(models)}/weights" in self.memory:
            keys = {name: f"{prefix}/{len(models)}/{name}" for name in _MODEL_VECTORS}
            models.append(
                {
                    name: torch.as_tensor(self.memory[key])
                    for name, key in keys.items()
                    if key in self.memory
                }
            )
        return models

    def _keep_models(self, prefix: str, models: list[Vectors]) -> None:
        for index in range(len(models), len(self._models_under(prefix))):
            del self.memory[f"{prefix}/{index}/weights"]  # a client may mix fewer than before
        for index, model in enumerate(models):
            for name, vector in model.items():
                self.memory[f"{prefix}/{index}/{name}"] = vector.to("cpu", copy=True).numpy()

    @property
    def _to_score(self) -> Array:
        """A mask of the clients that are scored."""
        asked = self._honest | self._unseen
        asked[list(self.retired)] = False
        return asked

    def _score(self, state: State, splits: Splits) -> Scored:
        if not splits:
            return Scored({}, {}, {})
        asked = self._to_score
        found = score_clients(state, np.flatnonzero(asked).tolist(), splits)
        return found._replace(scores={k: _placed(v, asked) for k, v in found.scores.items()})

    def _calibrated(self, state: State) -> dict[str, Array]:
        """Score unseen clients again, with BatchNorm's statistics from their training samples."""
        if not (self._calibrates and self._unseen.any()):
            return {}
        ids, splits = np.flatnonzero(self._unseen).tolist(), {"test": self.federation.tests}
        accuracies = score_clients(state, ids, splits, calibrate=True).scores.get("test-accuracy")
        if accuracies is None:
            return {}
        return {"calibrated-accuracy": _placed(accuracies, self._unseen)}

    def _baits_now(self, state: State) -> Splits:
        attack = self.federation.spec.attack
        return {
            name: [attack.bait_now(samples, state.server) for samples in by_client]
            for name, by_client in self._baits.items()
        }

    def _record(self, scored: Scored, state: State) -> None:
        scores, round, asked = scored.scores, state.server.round, self._to_score
        if self._pooling:
            self._outputs.record(scored.outputs, "latest", asked)
        stopping = self._stopping.after(self._stopping_losses(scores), round, self._patience)
        self.memory["standing"] = np.array(stopping)
        for which, now in (("best", stopping.best_round), ("latest", stopping.last_round)):
            for name, values in scores.items():
                old = self.memory.get(f"{which}/{name}", np.nan)
                self.memory[f"{which}/{name}"] = np.where(now == round, values, old)
        is_best = asked & (stopping.best_round == round)
        if self._pooling:
            self._outputs.record(scored.outputs, "best", is_best)
        if is_best.any() and not self._stop_alone:
            self._keep_models("model", Evaluator.reported_models(self, state)[1])
        for id in filter(is_best.__getitem__, scored.models):
            self._keep_models(f"personal/{id}", scored.models[id])
        if self._choice:
            stopped = np.broadcast_to(stopping.stopped(self._patience), self._honest.shape)
            logged = {"test-accuracy": np.full(len(stopped), np.nan), **scores, "stopped": stopped}
            row = np.array([logged[name] for name in _LOGGED])[:, None]
            earlier = self.memory.get("evaluations", row[:, :0])
            self.memory["evaluations"] = np.concatenate([earlier, row], axis=1)

    def _stopping_losses(self, scores: dict[str, Array]) -> Array:
        """Return what stopping minimises: one value, or one for each client that stops alone."""
        losses, spec = scores["validation-loss"], self.federation.spec
        if not self._stop_alone:
            losses = np.array([self._stopping_loss(losses)])
        if not spec.train.stop_on:
            return losses
        (metric,) = asked = [each for each in spec.all_metrics if each.name == spec.train.stop_on]
        if not metric.pools:
            values = scores[f"validation-{metric.name}"]
            if not self._stop_alone:
                values = np.array([self._mean(values, "validation", self._honest)])
        elif self._stop_alone:
            values = self._outputs.by_client(asked, "latest", "validation")[metric.name]
        else:
            pooled = self._outputs.pooled(asked, "latest", "validation", self._honest)
            values = np.array([pooled[metric.name]])
        # Samples for which the metric is not defined, such as those of one class, go by the loss.
        signed = -values if metric.better == "higher" else values
        return np.where(np.isnan(values) | np.isinf(losses), losses, signed)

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

    def _pooled(self, which: str) -> Metrics:
        """Return the metrics of the participants' samples together, and those of the unseen."""
        if not self._pooling:
            return {}
        groups = {
            "": ("test", self._honest),
            "unseen-": ("test", self._unseen),
            "validation-": ("validation", self._honest),
        }
        metrics = {
            prefix + name: value
            for prefix, group in groups.items()
            for name, value in self._outputs.pooled(self._pooling, which, *group).items()
        }
        f1 = [metric for metric in self.federation.spec.all_metrics if metric.name == "macro-f1"]
        pooled_f1 = self._outputs.pooled(f1, which, *groups[""])
        return metrics | {f"pooled-{name}": value for name, value in pooled_f1.items()}

    def _summary(self, which: str) -> Metrics:
        honest, unseen, spec = self._honest, self._unseen, self.federation.spec
        scores, metrics = self._kept(which), self._pooled(which)
        for kind in (metric.name for metric in spec.all_metrics if not metric.pools):
            tested, validated = scores[f"test-{kind}"], scores[f"validation-{kind}"]
            if kind in ("accuracy", "loss", spec.train.stop_on):
                metrics[f"validation-{kind}"] = self._mean(validated, "validation", honest)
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
        if (calibrated := scores.get("calibrated-accuracy")) is not None:
            metrics["calibrated-unseen-accuracy"] = self._mean(calibrated, "test", unseen)
        for split in self._baits:
            metrics[BAITS[split]] = self._mean(scores[f"{split}-accuracy"], split, honest)
        return {name: value for name, value in metrics.items() if math.isfinite(value)}


def _placed(values: Array, where: Array) -> Array:
    placed = np.full(len(where), np.nan)
    placed[where] = values
    return placed
