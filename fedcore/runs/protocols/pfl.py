"""pFL-Bench's protocol: each client has its own three splits, and validation picks the round."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from fedcore.aggregators.clipping import Crfl
from fedcore.attacks.edge_case import EdgeCase
from fedcore.core.dataset import Prepared
from fedcore.core.evaluator import Evaluator
from fedcore.core.partition import Assignment
from fedcore.core.spec import Spec
from fedcore.core.state import Federation
from fedcore.core.task import Metric, Task
from fedcore.data.datasets.own import OwnData
from fedcore.data.partitions.labels import ByLabel
from fedcore.evaluation.per_client import PerClientEvaluator
from fedcore.privacy.gaussian import GaussianMechanism
from fedcore.runs.protocols.defaults import ProtocolWithDefaults
from fedcore.util.errors import NotApplicableError, UserError


@dataclass(frozen=True)
class Pfl(ProtocolWithDefaults):
    name, title = "pfl", "pFL-Bench"
    defaults_file = Path(__file__).with_suffix(".yaml")
    scores_clients, measures = True, ()
    split_identity: ClassVar[Mapping[str, Any]] = {"ways": 3}

    def split(self, spec: Spec, data: Prepared) -> Assignment:
        return spec.partition.split_three_ways(data, spec.dataset, spec.partition_seed)

    def evaluator(self, federation: Federation, order: list[int]) -> Evaluator:
        return PerClientEvaluator(federation, order)

    def why_not_continued(self, spec: Spec) -> str | None:
        if spec.train.rounds % (spec.train.eval_every or 1):
            return "a longer run would not score its last round, given `train.eval_every`"
        return None if self.is_built_in() else super().why_not_continued(spec)

    def usual_metrics(self, task: Task) -> tuple[str, ...]:
        return (*task.metrics, "macro-f1") if "accuracy" in task.metrics else task.metrics

    def reported_as(self, metric: str, task: Task) -> str:
        """A plain name stands for the mean by size. A task without accuracy shows its loss."""
        if metric not in ("accuracy", "loss"):
            return metric
        return f"weighted-{metric}" if metric in task.metrics else "weighted-loss"

    def sample_counts(self, spec: Spec, held: int) -> tuple[float, float]:
        share = 0.8 if spec.dataset.is_measured and spec.dataset.sizes[1] else 0.6
        return share * held, (1 - share) * held

    def check(self, spec: Spec) -> list[str]:
        super().check(spec)
        partition = spec.partition
        if spec.participants < 1:
            raise UserError(
                "train.unseen: every client would be unseen, which leaves no client to train; set "
                "it to 0"
            )
        if partition.target:
            raise NotApplicableError(
                "partition.held_out: a held-out domain needs `protocol: atr`; remove this key"
            )
        if isinstance(partition, ByLabel) and spec.dataset.modality != "ratings":
            dealt_splits = 3 if partition.independent else 1
            for size in spec.dataset.pool_sizes[:dealt_splits]:
                partition.require_enough(size)
        if isinstance(spec.attack, EdgeCase):
            raise NotApplicableError(
                "attack: edge-case finds its rare images in a test set that all clients share; "
                "set `protocol: atr`"
            )
        if (name := spec.train.stop_on) and (
            spec.method.round_choice or not Metric.parse(name).better
        ):
            raise UserError(
                f"train.stop_on: {name} cannot choose this run's round, as the method chooses the "
                "round or the metric has no better direction; remove this key"
            )
        notes = []
        if isinstance(spec.dataset, OwnData) and partition.name == "natural":
            clients, samples = spec.dataset.facts.test_only
            if clients:
                notes.append(
                    f"{clients} clients have test samples only, so they and their {samples} "
                    "samples are left out."
                )
        if isinstance(spec.aggregator, Crfl):
            notes.append(
                "CRFL clips and adds noise, but its noisy copies do not vote on clients' own tests."
            )
        if isinstance(spec.privacy, GaussianMechanism):
            notes.append("An ε covers the training, and not the choice of a round or of settings.")
        return notes
