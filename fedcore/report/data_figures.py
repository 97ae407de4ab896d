"""Panels that show a run's data instead of its results."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fedcore.data.datasets import Domains
from fedcore.data.store import Store
from fedcore.spec import Spec

_CLASSES_SHOWN = 10


def label_mix(panel: Axes, spec: Spec, store: Store) -> None:
    data, classes = store.prepare(spec.dataset), spec.dataset.classes
    held = store.partition(spec, data).clients
    counts = np.array([np.bincount(data.train.labels[rows], minlength=classes) for rows in held])
    largest = (130 / max(counts.shape)) ** 2  # in square points, so that dots just touch
    clients, labels = np.nonzero(counts)
    panel.scatter(clients, labels, s=largest * counts[counts > 0] / counts.max(), linewidths=0)
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator(11, integer=True))
    panel.set(
        xlabel="Client", ylabel="Class", xlim=(-0.7, len(held) - 0.3), ylim=(-0.7, classes - 0.3)
    )


def sample_images(panel: Axes, spec: Spec, store: Store) -> None:
    dataset, (inputs, labels, domains, *_) = spec.dataset, store.prepare(spec.dataset).train
    titles = [dataset.title]
    if isinstance(dataset, Domains):
        titles = [dataset.known[name].title for name in dataset.names]
    columns, (_, height, width) = min(_CLASSES_SHOWN, dataset.classes), dataset.shape
    gap = 1 + height // 24
    sheet = np.full((len(titles), height + gap, columns, width + gap, 3), 255, np.uint8)
    for row, column in np.ndindex(len(titles), columns):
        found = np.flatnonzero((labels == column) & (domains is None or domains == row))
        if len(found):
            sheet[row, :height, column, :width] = inputs[found[0]].transpose(1, 2, 0)
    extent = (-0.5, columns - 0.5, len(titles) - 0.5, -0.5)
    panel.imshow(sheet.reshape(-1, columns * (width + gap), 3), extent=extent)
    panel.set(xticks=range(columns), yticks=range(len(titles)), yticklabels=titles, xlabel="Class")
    panel.grid(visible=False)


DATA_KINDS = {"labels": label_mix, "samples": sample_images}
