"""Training on real data."""

from statistics import fmean

import pandas as pd
import pytest

import fedcore
from tests.project import Project, study

pytestmark = pytest.mark.slow


@pytest.fixture
def run(real_data):
    real_data("usps")
    return lambda **spec: fedcore.run({"dataset": "usps", **spec})


@pytest.mark.long
def test_the_published_protocol_reproduces_atr_benchs_fedprox(run):
    assert run(method="fedprox").metrics["accuracy"] == pytest.approx(96.70, abs=1)


@pytest.mark.long
def test_noise_wrecks_the_mean_and_not_the_median(run):
    attack = {"name": "random-noise", "ratio": 0.4, "std": 1}
    spec = {"attack": attack, "train": {"rounds": 25, "epochs": 2}}
    assert run(**spec).metrics.get("accuracy", 0) < 30  # a diverged run has none
    assert run(**spec, aggregator="median").metrics["accuracy"] > 70


@pytest.mark.parametrize(
    ("dataset", "published"),
    [
        ("cora", 81.30),
        pytest.param("citeseer", 75.58, marks=pytest.mark.long),
        pytest.param("pubmed", 87.27, marks=pytest.mark.long),
    ],
)
def test_fedavg_on_a_graph_is_near_the_published_accuracy(real_data, dataset, published):
    real_data(dataset)
    specs = (
        {"dataset": dataset, "partition": {"seed": split}, "seed": seed}
        for split in (12345, 12346, 12347)
        for seed in (1, 2, 3)
    )
    mean = fmean(fedcore.run(spec).metrics["weighted-accuracy"] for spec in specs)
    assert mean == pytest.approx(published, abs=3.5)


@pytest.mark.parametrize(
    ("base", "metric", "low", "high"),
    [
        # The commonest class is 6 % of FEMNIST and 51 % of SST-2's test set.
        pytest.param(
            {"dataset": "femnist", "train": {"rounds": 10, "sample_rate": 0.05}},
            "weighted-accuracy",
            40,
            100,
            marks=pytest.mark.long,
        ),
        pytest.param(
            {
                "dataset": "sst-2",
                "partition": "iid",
                "train": {"rounds": 4, "epochs": 2, "lr": 0.02, "sample_rate": 0.05},
            },
            "weighted-accuracy",
            60,
            100,
            marks=pytest.mark.long,
        ),
        # Predicting 0, as the untrained model does, costs 13.7.
        pytest.param(
            {"dataset": "movielens-100k", "train": {"rounds": 400}},
            "weighted-loss",
            0,
            3,
            marks=pytest.mark.long,
        ),
        ({"dataset": "twitter", "train": {"rounds": 20}}, "weighted-accuracy", 0, 100),
    ],
    ids=lambda value: value["dataset"] if isinstance(value, dict) else "",
)
def test_real_data_goes_through_the_pipeline(real_data, tmp_path, base, metric, low, high):
    real_data(base["dataset"])
    layout = {"rows": ["method"], "metrics": [metric]}
    real = study(["fedavg"], base=base | {"protocol": "pfl"}, table=layout)
    Project(tmp_path, {"real": real}).snakemake("tables/real.csv", "--config", "preset=paper")
    (cell,) = pd.read_csv(tmp_path / "tables/real.csv").itertuples()
    assert cell.status == "completed" and low < cell.mean < high
