"""ATR-Bench's protocol: the global model is scored on one test set that all clients share."""

from dataclasses import dataclass
from pathlib import Path

from fedcore.core.dataset import Prepared
from fedcore.core.evaluator import Evaluator
from fedcore.core.partition import Assignment
from fedcore.core.spec import Spec
from fedcore.core.state import Federation
from fedcore.evaluation.shared_test import SharedTestEvaluator
from fedcore.runs.protocols.defaults import ProtocolWithDefaults
from fedcore.util.errors import NotApplicableError, UserError


@dataclass(frozen=True)
class Atr(ProtocolWithDefaults):
    name, title = "atr", "ATR-Bench"
    defaults_file = Path(__file__).with_suffix(".yaml")

    def split(self, spec: Spec, data: Prepared) -> Assignment:
        return spec.partition.split(data.train, spec.dataset, spec.partition_seed)

    def evaluator(self, federation: Federation, order: list[int]) -> Evaluator:
        return SharedTestEvaluator(federation)

    def why_not_continued(self, spec: Spec) -> str | None:
        return None if self.is_built_in() else super().why_not_continued(spec)

    def check(self, spec: Spec) -> list[str]:
        super().check(spec)
        for key in ("unseen", "patience"):
            if getattr(spec.train, key):
                raise UserError(
                    f"train.{key}: the {self.name} protocol does not use this key; remove it"
                )
        if not spec.dataset.sizes[1]:
            raise NotApplicableError(
                f"protocol: {spec.dataset.name} has no test set for all clients to share; use pfl"
            )
        if spec.tune:
            raise UserError(
                "tune: tuning needs validation data, which only `protocol: pfl` has; set that "
                "protocol, or remove `tune`"
            )
        if getattr(spec.partition, "published", False) and spec.partition.name == "dirichlet":
            raise UserError(
                "partition.published: this key is for `protocol: pfl`; remove it, as seed 0 "
                "already gives ATR-Bench's partitions"
            )
        if getattr(spec.partition, "independent", False):
            raise UserError("partition.independent: this key needs `protocol: pfl`; remove the key")
        for part in spec.method.parts:
            if part.personal:
                raise NotApplicableError(
                    f"method: {part.name} gives each client a model of its own; set `protocol: pfl`"
                )
        return []
