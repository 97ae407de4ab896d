"""`partition.published` gives pFL-Bench's own clients. The standard deviations are the paper's."""

import numpy as np
import pytest
import torch

from fedcore import UserError
from fedcore.data.store import Store
from fedcore.runs.client_data import distribute_data
from fedcore.runs.resolve import resolve


def published(dataset, seed=1, **options):
    partition = {"published": True, **options}
    return resolve({"protocol": "pfl", "dataset": dataset, "partition": partition, "seed": seed})


def splits_of(spec):
    """Each client's rows for training, validation and test."""
    store = Store.open()
    dealt = store.partition(spec, store.prepare(spec.dataset))
    return dealt.clients, dealt.validation, dealt.test


def sizes(lists):
    return [len(rows) for rows in lists]


@pytest.mark.parametrize(
    ("graph", "nodes", "training", "test", "first_ids"),
    [
        ("cora", "561 561 561 533 492", "358 272 393 223 311", "111 131 94 170 103", 750_053),
        (
            "citeseer",
            "685 685 685 653 619",
            "378 417 396 396 337",
            "153 139 145 143 158",
            1_167_512,
        ),
        pytest.param(
            *("pubmed", "3963 3948 3962 3961 3883", "2153 2244 2844 2383 2205"),
            *("911 868 561 808 797", 38_789_566),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_graphs(real_data, graph, nodes, training, test, first_ids):
    real_data(graph)
    splits = splits_of(published(graph))
    clients = [np.concatenate(own) for own in zip(*splits, strict=True)]
    for lists, expected in ((clients, nodes), (splits[0], training), (splits[2], test)):
        assert sizes(lists) == list(map(int, expected.split()))
    assert clients[0].sum() == first_ids


@pytest.mark.parametrize(
    ("dataset", "training", "test", "deviation"),
    [
        ("sst-2", [262, 695, 225, 463, 1392, 1887], [24, 16, 6, 30, 5, 44], 1291),
        ("cola", [497, 7, 52, 36, 247, 1], [10, 33, 32, 22, 4, 107], 159),
    ],
)
def test_the_sentences(real_data, dataset, training, test, deviation):
    real_data(dataset)
    counts = np.array(list(map(sizes, splits_of(published(dataset)))))
    assert counts[0, :6].tolist() == training and counts[2, :6].tolist() == test
    assert round(counts.sum(0).std(ddof=1)) == deviation


@pytest.mark.slow
@pytest.mark.parametrize(("alpha", "deviation"), [(5, 46), (0.5, 137), (0.1, 383)])
def test_cifar_10(real_data, alpha, deviation):
    real_data("cifar-10")
    splits = splits_of(published("cifar-10", beta=alpha))
    assert round(np.sum(list(map(sizes, splits)), 0).std(ddof=1)) == deviation
    rows = np.concatenate([rows for split in splits for rows in split])
    assert np.array_equal(np.sort(rows), np.arange(60_000))


def test_the_unseen_clients(real_data):
    real_data("cora")
    specs = [published("cora", seed) for seed in (1, 2, 3)]
    orders = [distribute_data(spec, Store.open(), torch.device("cpu")).order for spec in specs]
    assert orders == [[0, 1, 3, 4, 2], [0, 1, 3, 4, 2], [0, 1, 2, 4, 3]]


def test_it_names_another_run_says_that_the_splits_are_unrelated_and_needs_pfl():
    spec = published("optdigits")
    assert spec.name != resolve(spec.to_dict() | {"partition": {"independent": True}}).name
    assert any("drawn independently" in caveat for caveat in spec.caveats)
    with pytest.raises(UserError, match=r"partition\.published: this key is for `protocol: pfl`"):
        resolve({"dataset": "optdigits", "partition": {"published": True}})
