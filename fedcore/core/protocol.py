"""A protocol gives a spec its defaults, splits the clients' data, and scores and stops the run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from fedcore.core.component import Component, in_use
from fedcore.util.errors import NotApplicableError, UserError

if TYPE_CHECKING:
    from fedcore.core.dataset import Dataset, Prepared
    from fedcore.core.evaluator import Evaluator
    from fedcore.core.partition import Assignment
    from fedcore.core.spec import Spec
    from fedcore.core.state import Federation
    from fedcore.core.task import Task

Fragment = dict[str, Any]  # some keys of a spec, as a user would write them


@dataclass(frozen=True)
class Protocol(Component):
    """Its `check` refuses the components and settings that have no meaning under it."""

    kind = "protocol"

    scores_clients: ClassVar[bool] = False  # whether each client has test data of its own
    writes_text: ClassVar[bool] = False  # whether it is for language models, and only for those
    measures: ClassVar[tuple[str, ...]] = ("contribution", "shapley", "permutations")  # it reads
    # What sets its split apart from that of other protocols, for the name of the cached partition.
    split_identity: ClassVar[Mapping[str, Any]] = {}

    def check(self, spec: Spec) -> list[str]:
        if self.writes_text != (spec.dataset.modality == "problems"):
            raise NotApplicableError(
                f"protocol: {self.name} cannot score {spec.dataset.name}; "
                f"use {spec.dataset.protocol}"
            )
        if spec.measure.target and not spec.task.metrics[0].endswith("accuracy"):
            raise NotApplicableError(
                f"measure.target: the target is an accuracy, and {spec.dataset.name} is not scored "
                "by accuracy; remove this key"
            )
        if spec.start and self.writes_text:
            raise UserError("start: a language model starts from its `model.path`; remove `start`")
        wanted = {"keep_personal": spec.keep_personal, "train.stop_on": spec.train.stop_on}
        for key in in_use(wanted) if not self.scores_clients else ():
            raise UserError(
                f"{key}: this key needs `protocol: pfl`, which scores each client; remove the key"
            )
        for key in in_use(vars(spec.measure)):
            if key not in (*self.measures, "target"):
                raise UserError(
                    f"measure.{key}: the {self.name} protocol does not use this key; remove it"
                )
        return []

    def completed(self, given: Mapping[str, Any], dataset: Dataset) -> tuple[Fragment, Fragment]:
        """Return the spec with its defaults, and the default options of the method's parts."""
        raise NotImplementedError

    def search_space(self, dataset: Dataset) -> dict[str, list[Any]]:
        """Return the values that `tune` tries for each setting."""
        return {}

    def split(self, spec: Spec, data: Prepared) -> Assignment:
        """Return the rows that each client holds."""
        raise NotImplementedError

    def evaluator(self, federation: Federation, order: list[int]) -> Evaluator:
        """Return what scores and stops a run. `order` has the partition's number of each client."""
        raise NotImplementedError

    def why_not_continued(self, spec: Spec) -> str | None:
        """Say why a longer run would score these rounds otherwise, if it would."""
        return f"the protocol {self.name} treats the last round apart"

    def usual_metrics(self, task: Task) -> tuple[str, ...]:
        """Return the names of the metrics that it computes without being asked."""
        return task.metrics

    def reported_as(self, metric: str, task: Task) -> str:
        """Return the name under which a result holds a plain `accuracy` or `loss`."""
        return metric

    def sample_counts(self, spec: Spec, held: int) -> tuple[float, float]:
        """Estimate how many samples are trained on and scored, if the clients hold this many."""
        return held, spec.dataset.sizes[1] if spec.dataset.is_measured else held
