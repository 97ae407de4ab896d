"""The reasoning protocol's scoring: what the models write for test problems that all share."""

from statistics import fmean
from typing import Any

import numpy as np

from fedcore.core.evaluator import Evaluator, Metrics, PerClient
from fedcore.core.state import Federation, Round, Server, State
from fedcore.evaluation.traces import Examination

EXAMPLES = 3  # texts that a result keeps


class ReasoningEvaluator(Evaluator):
    """Reports the last round. A personal method gets the mean over its clients' models."""

    def __init__(self, federation: Federation) -> None:
        super().__init__(federation)
        self.memory["bytes"] = np.zeros(2, np.int64)  # up and down, in all rounds so far
        self._by_model: list[Metrics] = []
        self._examples: list[dict[str, Any]] = []

    def score_round(self, before: State, played: Round) -> Metrics | None:
        moved = [sum(played.uploads.values()), sum(played.downloads.values())]
        self.memory["bytes"] = self.memory["bytes"] + moved
        row: Metrics = {"upload-bytes": moved[0], "download-bytes": moved[1]}
        round, train = played.state.server.round, self.federation.spec.train
        is_last = round == train.rounds
        if not is_last and round % (train.eval_every or train.rounds):
            return row

        self.federation.trainer.network.follow(played.state.server.memory)
        self._by_model = []
        for examination in map(Examination, _models(played.state.as_scored())):
            if (metrics := examination.main_metrics()) is None:
                return None
            if is_last:
                metrics |= examination.further_metrics()
                self._examples = self._examples or examination.examples(EXAMPLES)
            self._by_model.append(metrics)
        return row | _means(self._by_model)

    def final_scores(self, history: list[Metrics]) -> tuple[Metrics, PerClient]:
        up, down = map(float, self.memory["bytes"])
        costs = {"upload-bytes": up, "download-bytes": down, "communication-bytes": up + down}
        costs["run-seconds"] = sum(row["seconds"] for row in history)
        means, by_client = _means(self._by_model), {}
        if len(self._by_model) > 1:
            by_client = {name: [each.get(name) for each in self._by_model] for name in means}
        return means | costs, by_client

    def provenance(self) -> dict[str, Any]:
        return {"traces": self._examples}


def _models(state: State) -> list[Server]:
    """Return the shared model, or else each client's own."""
    federation, method = state.server.federation, state.server.federation.spec.method
    is_personal = any(part.personal for part in method.parts) and not federation.pooled
    if not is_personal or (method.concludes and not state.memories):
        return [state.server]
    held = [state.held(client) for client in range(len(federation.clients))]
    return [each.server for each in method.personalise(held)]


def _means(rows: list[Metrics]) -> Metrics:
    """Average each metric over the models that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: fmean(row[name] for row in rows if name in row) for name in names}
