"""Connects the metrics that a study shows with those that its runs compute."""

import re
from dataclasses import replace

from fedcore.core.dataset import Dataset
from fedcore.core.protocol import Fragment
from fedcore.core.spec import Spec
from fedcore.core.task import Metric, Task
from fedcore.studies.study import Study

_PREFIX = re.compile("^(unseen|validation)-")


def metric_components(names: set[str]) -> list[type[Metric]]:
    """Return the components behind these names. A name such as `flops` has none."""
    found = (Metric.find(n) or Metric.find(_PREFIX.sub("", n)) for n in sorted(names))
    return [metric for metric in found if metric]


def with_metrics(given: Fragment, dataset: Dataset, names: set[str]) -> Fragment:
    """Return the spec, asking also for each named metric that suits the dataset's task.

    A metric that the spec already lists keeps its options. Asking for one that the protocol
    computes anyway does not rename the run.
    """
    listed = given.get("metrics", [])
    if not isinstance(listed, list):
        listed = [listed]
    own = {Metric.parse(each).name for each in listed}
    added = [Metric.parse(each.name) for each in metric_components(names) if each.name not in own]
    task = Task.parse(dataset.task_name)
    return given | {"metrics": [*listed, *(each.name for each in added if each.suits(task))]}


def with_reported_names(study: Study, specs: list[Spec]) -> Study:
    """Return the study with `accuracy` and `loss` under the names that these runs give them.

    If no run's task has the metric, the task's first metric takes its place.
    """
    names = {}
    for metric in ("accuracy", "loss"):
        having = [spec for spec in specs if metric in spec.task.metrics]
        if having:
            reported = {spec.procedure.reported_as(metric, spec.task) for spec in having}
        else:
            reported = {s.procedure.reported_as(s.task.metrics[0], s.task) for s in specs}
        if len(reported) == 1:
            names[metric] = reported.pop()
    table = study.table
    for key in ("names", "decimals"):
        if isinstance(own := getattr(table, key), dict):
            table = replace(table, **{key: {names.get(k, k): value for k, value in own.items()}})  # type: ignore[arg-type]
    metrics = list(dict.fromkeys(names.get(name, name) for name in study.table.metrics))
    figures = {
        key: replace(figure, metric=names.get(figure.metric, figure.metric))
        for key, figure in study.figures.items()
    }
    return replace(study, table=replace(table, metrics=metrics), figures=figures)
