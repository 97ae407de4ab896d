"""A task says what the network's outputs mean: their loss, their prediction and their metrics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np

from fedcore.core.component import Component
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError
from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.dataset import Dataset
    from fedcore.core.spec import Spec


class Predictions(NamedTuple):
    """What a model gave for some samples. Each is a NumPy array with a row for each sample."""

    outputs: Array  # of the network, such as logits
    predicted: Array  # classes, or values
    labels: Array
    losses: Array

    def rows(self, chosen: Array | slice) -> Predictions:
        return Predictions(*(array[chosen] for array in self))


@dataclass(frozen=True)
class Task(Component):
    """A dataset names its task in `task_name`."""

    kind = "task"

    # Every run reports these. The first is the one that a search and a table use unless told.
    metrics: ClassVar[tuple[str, ...]] = ("loss",)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return one loss for each sample. Training minimises their mean."""
        raise NotImplementedError

    def predict(self, outputs: Tensor) -> Tensor:
        """Return the prediction for each sample, in the form of its label."""
        raise NotImplementedError

    def probabilities(self, outputs: Array) -> Array | None:
        """Return each class's or label's probability, if the outputs stand for any."""
        return None

    def on(self, dataset: Dataset) -> Task:
        """Return the task as it is for this dataset."""
        return self

    def fitting_metrics(self, dataset: Dataset) -> tuple[str, ...]:
        """Return the further metrics that a run on a user's own data reports unasked."""
        return ()

    def predictions(
        self, outputs: Tensor, labels: Array, for_loss: Tensor | None = None
    ) -> Predictions:
        """Gather what metrics need. A method may have other outputs `for_loss`."""
        targets = torch.from_numpy(labels).to(outputs.device)
        losses = self.losses(outputs if for_loss is None else for_loss, targets)
        predicted = self.predict(outputs).cpu().numpy()
        return Predictions(outputs.cpu().numpy(), predicted, labels, losses.cpu().numpy())


@dataclass(frozen=True)
class Metric(Component):
    """A function of predictions. A spec asks for it under `metrics`, and a study in its table."""

    kind = "metric"

    better: ClassVar[Literal["higher", "lower"] | None] = "higher"
    unit: ClassVar[str] = ""  # such as "percent"
    meaning: ClassVar[str] = ""  # a few words for a table's caption
    digits: ClassVar[int] = 2
    tasks: ClassVar[tuple[str, ...]] = ()  # the tasks for which it has a meaning; any if empty
    # Whether the value for several clients is that of all their samples, not a mean by size.
    pools: ClassVar[bool] = False
    undefined: ClassVar[str] = ""  # when it has no value, as in "the samples have one class only"

    def value(self, predictions: Predictions) -> float:
        """Return the metric of these samples, or NaN if they have none."""
        return float(self.by_group(predictions, np.array([len(predictions.labels)]))[0])

    def by_group(self, predictions: Predictions, sizes: Array) -> Array:
        """Return a value for each group, such as a client, of `sizes` consecutive samples.

        A subclass defines either `value`, or this if it can serve many groups faster.
        """
        if type(self).value is Metric.value:
            raise NotImplementedError(f"the metric {self.name} defines no `value`")
        ends = np.cumsum(sizes)
        groups = map(slice, ends - sizes, ends)
        return np.array([self.value(predictions.rows(group)) for group in groups], float)

    def suits(self, task: Task) -> bool:
        names = {getattr(base, "name", None) for base in type(task).__mro__}
        return not self.tasks or bool(names.intersection(self.tasks))

    def check(self, spec: Spec) -> list[str]:
        if not self.suits(spec.task):
            raise NotApplicableError(
                f"metrics: {self.name} is for {' or '.join(self.tasks)}, and the task of "
                f"{spec.dataset.name} is {spec.task.name}; remove it"
            )
        return []
