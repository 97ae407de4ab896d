import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcore import UserError
from fedcore.data.partitions.labels import Dirichlet, Iid
from fedcore.data.store import Store
from fedcore.runs.resolve import resolve

MNIST_CLASSES = [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]
# The partitions behind ATR-Bench's tables: ten clients, beta 0.5, seed 0.
PUBLISHED = {
    "mnist": (MNIST_CLASSES, [5473, 6055, 6477, 6271, 3285, 7469, 8499, 6337, 6722, 3412]),
    "cifar-10": ([5000] * 10, [5307, 3688, 4435, 5047, 5189, 3803, 5202, 4325, 8078, 4926]),
    "fashion-mnist": ([6000] * 10, [6260, 4975, 5977, 6056, 4360, 6274, 5714, 6651, 5615, 8118]),
}


def labels_of(class_sizes):
    return np.repeat(np.arange(len(class_sizes)), class_sizes)


@pytest.mark.parametrize("name", PUBLISHED)
def test_seed_0_gives_the_published_client_sizes(name):
    classes, sizes = PUBLISHED[name]
    made = Dirichlet().assign(labels_of(classes), seed=0)
    assert [len(rows) for rows in made.clients] == sizes
    assert made.repair is None


def test_a_client_that_fills_early_gets_no_later_class():
    labels = labels_of(MNIST_CLASSES)
    rows = Dirichlet().assign(labels, seed=0).clients[1]
    assert np.bincount(labels[rows]).tolist() == [820, 2411, 2824]


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_real_data_gives_them_too_and_again_from_the_cache(name, real_data):
    real_data(name)
    spec, store = resolve({"dataset": name}), Store.open()
    data = store.prepare(spec.dataset)
    made, cached = store.partition(spec, data), store.partition(spec, data)
    assert [len(rows) for rows in made.clients] == PUBLISHED[name][1]
    assert all(map(np.array_equal, made.clients, cached.clients))


@given(
    seed=st.integers(0, 2**32 - 1),
    clients=st.integers(1, 20),
    beta=st.sampled_from([None, 1e-6, 0.05, 0.5, 100.0]),
)
def test_each_sample_goes_to_exactly_one_client(seed, clients, beta):
    labels = np.random.default_rng(seed).integers(5, size=203)
    partition = Iid(clients) if beta is None else Dirichlet(clients, beta=beta)
    rows = partition.assign(labels, seed).clients
    assert len(rows) == clients
    assert min(map(len, rows)) >= 10
    assert sorted(np.concatenate(rows)) == list(range(203))


def test_iid_shares_are_equal_and_mixed():
    labels = labels_of([500, 503])
    rows = Iid(4).assign(labels, 0).clients
    assert sorted(map(len, rows)) == [250, 251, 251, 251]
    assert all(0.4 < labels[each].mean() < 0.6 for each in rows)


def test_a_minimum_that_no_draw_meets_is_repaired_and_recorded():
    made = Dirichlet(1000, beta=0.1, min_size=40).assign(labels_of([6000] * 10), 0)
    assert min(map(len, made.clients)) == 40
    assert len(np.unique(np.concatenate(made.clients))) == 60_000
    assert "samples were moved" in made.repair


def test_an_impossible_minimum_is_refused_before_any_data_is_read():
    with pytest.raises(UserError, match=r"partition\.min_size.*61000 samples"):
        resolve({"dataset": "mnist", "partition": {"clients": 1000, "beta": 0.1, "min_size": 61}})


def test_the_data_seed_is_a_setting_of_its_own():
    def name(seed, data_seed):
        given = {"dataset": "usps", "seed": seed, "partition": {"seed": data_seed}}
        return resolve(given).partition_name

    assert name(1, 7) == name(2, 7) == name(7, None) != name(1, None)
