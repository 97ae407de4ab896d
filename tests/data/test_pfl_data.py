"""pFL-Bench's readers, partitions and networks."""

import json
import os
import pickle
import zipfile
from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fedcore
from fedcore import UserError
from fedcore.core.dataset import Dataset, Split
from fedcore.core.model import Model
from fedcore.data.partitions.louvain import Louvain
from fedcore.data.store import Store
from fedcore.data.subgraph import Subgraph
from fedcore.evaluation.facts import jensen_shannon, label_counts
from fedcore.runs.resolve import resolve
from tests.helpers import CPU, personal, played, start


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    monkeypatch.setenv("FEDCORE_CACHE", str(tmp_path / "cache"))

    def made(name):
        (tmp_path / name).mkdir(exist_ok=True)
        return tmp_path / name

    return made


def prepared(dataset):
    return Store.open().prepare(Dataset.parse(dataset))


def dealt(given):
    spec, store = resolve(given), Store.open()
    data = store.prepare(spec.dataset)
    return data, store.partition(spec, data)


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def assert_each_sample_once(assignment, count):
    rows = np.concatenate([*assignment.clients, *assignment.validation, *assignment.test])
    assert sorted(rows) == list(range(count))


@pytest.mark.parametrize(
    "partition",
    ["iid", {"beta": 0.1, "min_size": 1}, {"independent": True}, {"clients": 100}],
    ids=str,
)
def test_each_sample_lands_in_one_split_of_one_client(partition):
    _, found = dealt(personal(partition=partition))
    assert_each_sample_once(found, 1797)
    assert np.concatenate(found.test).min() == 1442  # the dataset's own test split stays the test
    assert len(np.concatenate(found.validation)) == 1442 // 5 and all(map(len, found.clients))


def test_a_clients_splits_share_its_label_mix_unless_drawn_independently():
    def distance(independent):
        data, found = dealt(personal(partition={"beta": 0.1, "independent": independent}))
        pairs = zip(found.clients, found.test, strict=True)
        return np.mean([jensen_shannon(label_counts([data.labels[r] for r in p])) for p in pairs])

    assert distance(False) < 0.15 and distance(True) > 0.6


def test_label_distances_grow_as_beta_falls():
    results = (fedcore.run(personal(partition={"beta": beta})) for beta in (5, 0.5, 0.1))
    even, usual, skewed = (result.metrics["label-distance"] for result in results)
    assert even < usual < skewed


def test_the_data_seed_is_a_setting_of_its_own():
    names = [
        resolve(personal(**k)).partition_name for k in ({}, {"seed": 4}, {"partition": {"seed": 4}})
    ]
    assert names[0] == names[1] != names[2]


@given(st.lists(st.integers(1, 400), min_size=1, max_size=40), st.integers(1, 6))
def test_louvain_deals_each_node_once(sizes, clients):
    communities = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    assert sorted(np.concatenate(Louvain(clients).pack(communities))) == list(range(sum(sizes)))


def test_louvain_cuts_large_communities_and_skips_full_clients():
    # The mean is 10, so pieces hold at most 9 and clients at most 11.
    communities = np.split(np.arange(30), [12, 20, 25, 28])
    parts = Louvain(clients=3, slack=1).pack(communities)
    assert [part.tolist() for part in parts] == [
        [*range(9), 28, 29],
        [*range(12, 20), 9, 10, 11],
        [*range(20, 28)],
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "edges", "classes", "splits"),
    [
        ("cora", 5278, [351, 217, 418, 818, 426, 298, 180], [1557, 542, 609]),
        ("citeseer", 4552, [264, 590, 668, 701, 596, 508], [1924, 665, 738]),
        ("pubmed", 44324, [4103, 7739, 7875], [11829, 3943, 3945]),
    ],
)
def test_the_real_graphs(real_data, name, edges, classes, splits):
    real_data(name)
    data, found = dealt({"dataset": name})
    assert (data.train.edges.shape[1], data.difference) == (2 * edges, None)
    assert np.bincount(data.labels).tolist() == classes
    by_split = np.array([list(map(len, s)) for s in (found.clients, found.validation, found.test)])
    assert by_split.sum(1).tolist() == splits and by_split.sum(0).max() <= sum(classes) // 5 + 20
    assert_each_sample_once(found, sum(classes))
    same = np.equal(*data.labels[data.train.edges]).mean()
    assert same > 0.7  # papers cite their own field, so shuffled test nodes would show


def write_graph(folder, graph=None):
    """Nodes 0 and 1, then test nodes listed as 4 and 2, with 3 missing."""
    features, labels = np.eye(4, 1433, dtype=np.float32), np.eye(7)[[1, 2, 3, 4]]
    content = {
        "allx": sparse.csr_matrix(features[:2]),
        "tx": sparse.csr_matrix(features[2:]),
        "ally": labels[:2],
        "ty": labels[2:],
        "graph": graph or defaultdict(list, {0: [0, 1, 1], 4: [2]}),
    }
    for kind, value in content.items():
        (folder / f"ind.cora.{kind}").write_bytes(pickle.dumps(value))
    (folder / "ind.cora.test.index").write_text("4\n2\n")


def test_planetoid_puts_test_nodes_in_their_places(folder):
    write_graph(folder("cora"))
    data = prepared("cora").train
    assert data.labels.tolist() == [1, 2, 4, 0, 3]
    assert np.argwhere(data.inputs).tolist() == [[0, 0], [1, 1], [2, 3], [4, 2]]
    assert data.edges.T.tolist() == [[0, 1], [1, 0], [2, 4], [4, 2]]


def test_a_pickle_that_would_run_code_is_refused(folder):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(folder("cora") / "made"),)

    write_graph(folder("cora"), Maker())
    with pytest.raises(UserError, match=r"ind\.cora\.graph: .*mkdir, which is not an array"):
        prepared("cora")
    assert not (folder("cora") / "made").exists()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("p", [0, 0.3, 0.5])
def test_gins_dropout_is_torchs(p, training):
    network = Model.parse({"name": "gin", "dropout": p}).build((9,), 3).train(training)
    (dropout,) = (layer for layer in network.modules() if isinstance(layer, torch.nn.Dropout))
    values = torch.arange(640.0).view(10, 64)
    torch.manual_seed(0)
    ours = dropout(values)
    torch.manual_seed(0)
    assert torch.equal(ours, torch.nn.functional.dropout(values, p, training))


def test_gin_is_its_dense_definition_on_the_induced_subgraph():
    random = np.random.default_rng(0)
    features = (random.random((6, 9)) * (random.random((6, 9)) < 0.4)).astype(np.float32)
    links = np.array([[0, 1], [1, 3], [3, 4], [2, 5], [4, 5]])
    whole = Split(features, np.zeros(6), edges=np.concatenate([links, links[:, ::-1]]).T)
    network = Model.parse({"name": "gin", "dropout": 0, "hidden": 5}).build((9,), 3)
    ours = network(Subgraph(whole, np.array([0, 1, 3, 4]), CPU).take(torch.tensor([3, 0])))[1]

    path = torch.eye(4) + torch.ones(3).diag(1) + torch.ones(3).diag(-1)
    body, inputs = network.body, torch.from_numpy(features[[0, 1, 3, 4]])
    hidden = body.between(body.first(path @ inputs))
    dense = network.head(body.second(path @ hidden).relu())[[3, 0]]
    torch.testing.assert_close(ours, dense)
    gradients = (
        torch.autograd.grad(out.square().sum(), body.first.weight) for out in (ours, dense)
    )
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("dataset", "parameters"),
    [
        ("femnist", 6_603_902),
        ("cifar-10", 2_156_682),
        ("cora", 100_807),
        ("citeseer", 246_022),
        ("pubmed", 40_835),
        ("twitter", 102),
    ],
)
def test_the_published_networks(dataset, parameters):
    spec = resolve({"protocol": "pfl", "dataset": dataset})
    network = spec.model.build(spec.dataset.shape, spec.dataset.classes)
    assert sum(each.numel() for each in network.parameters()) == parameters


def leaf(users):
    return json.dumps({"user_data": {name: {"x": x, "y": y} for name, (x, y) in users.items()}})


def test_femnist_goes_by_writer(folder):
    image = np.ones((28, 28))
    image[0, 5] = 0.2
    writer = ([image.ravel().tolist()] * 10, [61] * 10)
    shards = {
        f"all_data/all_data_{k}.json": leaf({f"a{k}": writer, f"b{k}": writer}) for k in range(3)
    }
    zipped(folder("femnist") / "femnist_all_data.zip", shards)
    data, found = dealt({"dataset": "femnist", "partition": {"clients": 3}})
    assert data.train.inputs.shape == (40, 1, 28, 28) and "3 files" in data.difference
    assert (data.train.inputs[0, 0, 0, 5], data.train.inputs[0, 0, 5, 0]) == (51, 255)
    assert len(found.clients) == 3
    for splits in zip(found.clients, found.validation, found.test, strict=True):
        assert list(map(len, splits)) == [6, 2, 2]
        assert len(set(data.train.owners[np.concatenate(splits)])) == 1

    result = fedcore.run({"dataset": "femnist", "train": {"rounds": 1, "sample_rate": 0.1}})
    assert len(result.client_sizes) == 4 and "4 owners" in result.provenance["warnings"][0]
    scored = result.per_client["flops"][0] - result.per_client["training-flops"][0]
    assert scored == 4 * 2 * 17_211_904


def test_a_tweet_is_the_mean_of_its_known_words(folder):
    vectors = {"don't": 1, "go": 2, "!": 6}
    text = "".join(f"{word} {' '.join([str(x)] * 50)}\n" for word, x in vectors.items())
    zipped(folder("glove") / "glove.6B.zip", {"glove.6B.50d.txt": text, "glove.6B.100d.txt": ""})
    tweets = [["1", "date", "query", "user", words] for words in ("Don't GO, zzz!", "zzz")]
    (folder("twitter") / "all_data_0.json").write_text(leaf({"user": (tweets, [1, 0])}))
    data = prepared("twitter").train
    assert data.inputs.tolist() == [[3] * 50, [0] * 50] and data.labels.tolist() == [1, 0]


def test_glue_keeps_quotes_and_validates_on_the_first_fifth(folder):
    rows = "".join(f'src\t{k % 2}\t*\t"Café {k}\r\n' for k in range(10))
    zipped(folder("cola") / "CoLA.zip", {"CoLA/train.tsv": rows, "CoLA/dev.tsv": rows[:-1]})
    data, found = dealt({"dataset": "cola", "partition": {"name": "iid", "clients": 2}})
    assert data.train.inputs[3].decode() == '"Café 3' and data.labels.tolist() == [0, 1] * 10
    assert sorted(np.concatenate(found.validation)) == [0, 1]


@pytest.mark.parametrize(
    ("name", "sizes"), [("cola", (6841, 1710, 1043)), ("sst-2", (53880, 13469, 872))]
)
def test_the_real_glue(real_data, name, sizes):
    real_data(name)
    data, found = dealt({"dataset": name})
    assert tuple(sum(map(len, s)) for s in (found.clients, found.validation, found.test)) == sizes
    assert data.difference is None


def write_ratings(folder, name):
    random = np.random.default_rng(0)
    pairs = [(u, i) for u in range(10, 130, 10) for i in range(5, 100, 5) if random.random() < 0.8]
    text = "".join(
        f"{user}::{item}::{1 + (user + item) % 9 / 2}::978300760\n" for user, item in pairs
    )
    archive, member = {"1m": ("ml-1m", "ml-1m"), "10m": ("ml-10m", "ml-10M100K")}[name]
    zipped(folder(f"movielens-{name}") / f"{archive}.zip", {f"{member}/ratings.dat": text})
    return len(pairs)


@pytest.mark.parametrize(("name", "side", "own_rows"), [("1m", 0, {3}), ("10m", 1, {4, 5})])
def test_the_partitioned_table_of_ratings_is_private(folder, name, side, own_rows):
    count = write_ratings(folder, name)
    spec = {
        "dataset": f"movielens-{name}",
        "partition": {"clients": 4},
        "train": {"sample_rate": 1},
    }
    data, found = dealt(spec)
    assert_each_sample_once(found, count)
    assert data.train.inputs.max(0).tolist() == [11, 18] and 1.5 in data.labels
    owned = [set(data.train.inputs[rows, side]) for rows in found.clients]
    assert set(map(len, owned)) == own_rows and len(set.union(*owned)) == sum(map(len, owned))

    first = start(spec)
    last, users = played(first), 20 * resolve(spec).dataset.shape[0]
    moved = (last.server.weights != first.server.weights).split(
        [users, len(first.server.weights) - users]
    )
    assert not moved[side].any() and moved[1 - side].any()
    assert {len(memory["private weights"]) / 20 for memory in last.memories.values()} <= own_rows


def test_ratings_are_scored_by_their_squared_error(folder):
    write_ratings(folder, "1m")
    spec = {
        "dataset": "movielens-1m",
        "partition": {"clients": 4},
        "train": {"rounds": 1, "lr": 1e-9},
    }
    (data, found), result = dealt(spec), fedcore.run(spec)
    table = start(spec).server.weights.view(-1, 20).numpy()
    for rows, loss in zip(found.test, result.per_client["loss"], strict=True):
        users, items = data.train.inputs[rows].T
        errors = (table[users] * table[6040 + items]).sum(1) - data.labels[rows]
        assert loss == pytest.approx(np.square(errors).mean(), rel=1e-5)
    assert "weighted-accuracy" not in result.metrics
    for metric, unseen in (("zero-loss", False), ("unseen-zero-loss", True)):
        marks = zip(found.test, result.per_client["unseen"], strict=True)
        rows = np.concatenate([rows for rows, mark in marks if mark == unseen])
        assert result.metrics[metric] == pytest.approx(np.square(data.labels[rows]).mean())


def test_a_small_encoder_from_a_local_folder_ignores_padding_and_keeps_its_norms_private(folder):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film"]
    home = folder("google") / "bert_uncased_L-2_H-128_A-2"
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.BertModel(
        transformers.BertConfig(vocab_size=8, intermediate_size=8, **sizes)
    ).save_pretrained(home)
    (home / "vocab.txt").write_text("\n".join(words))
    rows = "sentence\tlabel\n" + "Good\t1\nbad bad film\t0\n" * 20
    for name in ("train.tsv", "dev.tsv"):
        (folder("sst-2") / name).write_text(rows)
    spec = {"dataset": "sst-2", "method": "fedbn", "partition": {"name": "iid", "clients": 2}}
    server = played(start(spec)).server
    federation, samples = server.federation, server.federation.clients[0]
    assert len(federation.private.weights) == 3 * 2 * 8
    short = np.flatnonzero(samples.labels == 1)[:1]
    assert samples.source.take(torch.from_numpy(samples.rows[short])).tolist() == [[2, 5, 3]]
    alone, padded = (
        federation.trainer.predict([server.query(s)])[0] for s in (samples.subset(short), samples)
    )
    torch.testing.assert_close(alone, padded[short])
