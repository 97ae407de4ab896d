"""Draws one panel of a figure that shows a run's data instead of its results."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fedcore.core.dataset import Domains
from fedcore.core.spec import Spec
from fedcore.data.partitions.labels import strata
from fedcore.data.store import Store
from fedcore.evaluation.facts import jensen_shannon, label_counts
from fedcore.report.result_plots import name_clients
from fedcore.report.theme import label
from fedcore.util.arrays import Array

_CLASSES_SHOWN = 10


def label_mix(panel: Axes, spec: Spec, store: Store) -> None:
    """Draw a dot for each client and class, whose area is the number of samples."""
    counts = label_counts(_labels(spec, store))
    count, classes = counts.shape
    largest = (70 / max(8, *counts.shape)) ** 2  # in square points, so that dots just touch
    clients, labels = np.nonzero(counts)
    panel.scatter(clients, labels, s=largest * counts[counts > 0] / counts.max(), linewidths=0)
    panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    data = store.prepare(spec.dataset)
    dataset, assignment = spec.dataset.knowing(data.facts), store.partition(spec, data)
    name_clients(panel, dict(enumerate(spec.partition.client_names(data, dataset, assignment))))
    panel.set(xlabel="Client", ylabel="Class", xlim=(-0.7, count - 0.3), ylim=(-0.7, classes - 0.3))


def sample_images(panel: Axes, spec: Spec, store: Store) -> None:
    """Draw the first training image of each class, in a row for each domain."""
    data = store.prepare(spec.dataset)
    dataset = spec.dataset.knowing(data.facts)
    inputs, labels, domains, *_ = data.train
    if dataset.modality != "images" or not dataset.classes:
        panel.set_axis_off()
        return
    titles = [dataset.full_title]
    if isinstance(dataset, Domains):
        titles = [dataset.known[name].title for name in dataset.names]
    columns, (_, height, width) = min(_CLASSES_SHOWN, dataset.classes), dataset.shape
    gap = 1 + height // 24
    mosaic = np.full((len(titles), height + gap, columns, width + gap, 3), 255, np.uint8)
    for row, column in np.ndindex(len(titles), columns):
        found = np.flatnonzero((labels == column) & (domains is None or domains == row))
        if len(found):
            mosaic[row, :height, column, :width] = inputs[found[0]].transpose(1, 2, 0)
    extent = (-0.5, columns - 0.5, len(titles) - 0.5, -0.5)
    panel.imshow(mosaic.reshape(-1, columns * (width + gap), 3), extent=extent)
    panel.set(
        xticks=range(columns),
        yticks=range(len(titles)),
        yticklabels=list(map(label, titles)),
        xlabel="Class",
    )
    panel.grid(visible=False)


def client_sizes(panel: Axes, spec: Spec, store: Store) -> None:
    """Draw how many samples the clients have in each split."""
    held = store.partition(spec, store.prepare(spec.dataset))
    splits = {"Train": held.clients, "Valid.": held.validation, "Test": held.test}
    _violins(panel, {name: np.array(list(map(len, each))) for name, each in splits.items() if each})
    panel.set(ylabel="Samples of a client")


def label_skew(panel: Axes, spec: Spec, store: Store) -> None:
    """Draw how many samples of a label the clients have, for evenly spaced labels."""
    labels = _labels(spec, store)
    by_label = list(zip(np.unique(np.concatenate(labels)), label_counts(labels).T, strict=True))
    step = math.ceil(len(by_label) / (_CLASSES_SHOWN if len(by_label) <= 10 else 6))
    _violins(panel, {f"{name:g}": counts for name, counts in by_label[::step]})
    panel.set(xlabel="Label", ylabel="Samples of a client")


def label_distances(panel: Axes, spec: Spec, store: Store) -> None:
    """Draw a histogram of the distances between two clients' mixes of labels."""
    distances, farthest = jensen_shannon(label_counts(_labels(spec, store))), np.log(2) ** 0.5
    panel.hist(distances.clip(max=farthest), np.linspace(0, farthest, 26).tolist())
    panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    panel.set(xlabel="JS distance", ylabel="Pairs of clients")


def _labels(spec: Spec, store: Store) -> list[Array]:
    """Return each client's training labels."""
    data = store.prepare(spec.dataset)
    labels = data.labels if spec.dataset.modality == "ratings" else strata(data.labels)
    return [labels[rows] for rows in store.partition(spec, data).clients]


def _violins(panel: Axes, counts: dict[str, Array]) -> None:
    import seaborn as sns

    colour = sns.color_palette("pastel")[0]
    sns.violinplot(
        counts, ax=panel, cut=0, inner="quart", density_norm="width", linewidth=0.5, color=colour
    )
    panel.set_ylim(bottom=0)


DATA_KINDS = {
    "labels": label_mix,
    "samples": sample_images,
    "sizes": client_sizes,
    "classes": label_skew,
    "distances": label_distances,
}
