import functools

import pytest

from fedcore import UserError
from fedcore.studies.call import Call
from fedcore.studies.inputs import Inputs
from fedcore.studies.plan import Plan
from fedcore.studies.schedule import Schedule
from fedcore.util.errors import NotApplicableError
from tests.project import ROOT, Project, study


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@functools.cache
def shipped(preset):
    return Plan({"preset": preset}, ROOT / "config")


def planned(tmp_path, files, **config):
    return Plan(config, Project(tmp_path, files).folder / "config")


@pytest.mark.parametrize("preset", ["demo", "laptop", "paper"])
def test_the_shipped_studies_are_valid(preset):
    plan = shipped(preset)
    datasets = {spec.dataset.name for spec in plan.runs.values()}
    embedded = {"optdigits", "optdigits-domains"}
    if preset == "demo":
        assert datasets == {*embedded, "chain-arithmetic", "table"}
    else:
        assert not datasets & embedded


def test_the_paper_preset_is_the_published_protocol():
    published = {  # network, image size, rate, rounds and batch size
        **dict.fromkeys(
            ("cifar-10", "mnist", "fashion-mnist", "usps"), ("simple-cnn", 32, 0.01, 100, 64)
        ),
        **dict.fromkeys(("office-caltech", "pacs", "office31"), ("resnet-34", 224, 0.001, 50, 16)),
        "cifar-100": ("resnet-50", 32, 0.1, 100, 64),
        "digits": ("resnet-18", 32, 0.01, 50, 16),
    }
    studies = shipped("paper").studies
    # DP-FedAvg needs far more clients than the paper has, so that study has settings of its own.
    grids = (grid for name, grid in studies.items() if name != "privacy_budget")
    runs = [spec for grid in grids for spec in grid.runs.values() if spec.protocol == "atr"]
    assert {spec.dataset.name for spec in runs} == set(published)
    for spec in runs:
        train = spec.train
        found = (spec.model.name, spec.input_shape[1], train.lr, train.rounds, train.batch_size)
        assert found == published[spec.dataset.name]
        assert (train.epochs, spec.seed, train.augment) == (10, 0, True)
        assert spec.partition.name == "domain" or spec.partition.clients == 10


def test_the_paper_preset_has_pfl_benchs_grids():
    plan = shipped("paper")
    runs = [spec for cell in plan.studies["generalization"].cells for spec in cell.specs.values()]
    assert {spec.seed for spec in runs} == {1, 2, 3}
    # Twitter's linear model has no layers for the twelve FedBN rows to keep.
    assert len(runs) == 3 * (3 * 28 + 8 * 24 + 12 + 2 * 15)
    assert all(s.partition.independent for s in runs if s.partition.name == "dirichlet")
    names = {spec.name for spec in runs}
    for study_name in ("fairness", "efficiency", "convergence", "resources"):
        assert {s.name for c in plan.studies[study_name].cells for s in c.specs.values()} <= names


def test_an_axis_of_fragments_can_narrow_another_and_a_study_can_borrow_runs(tmp_path):
    task = {
        "Even": {"partition": "iid"},
        "Few": {"partition": {"clients": 3}, "only": {"method": ["FedProx"]}},
    }
    lender = study(
        base={"protocol": "pfl", "dataset": "optdigits"},
        grid={"method": ["fedavg", "fedprox"], "task": task},
        table={"rows": ["method"], "panels": ["task"]},
    )
    borrower = {"title": "B", "runs_of": "a", "table": lender["table"]}
    plan = planned(tmp_path, {"a": lender, "b": borrower})
    assert {(s.method.name, s.partition.clients, s.seed) for s in plan.runs.values()} == {
        (*cell, seed)
        for cell in (("fedavg", 10), ("fedprox", 10), ("fedprox", 3))
        for seed in (1, 2)
    }
    assert plan.studies["b"].cells == plan.studies["a"].cells
    assert plan.studies["b"].study.table.metrics == ["weighted-accuracy"]


def test_pretrained_weights_are_fetched_before_the_job(tmp_path):
    plan = planned(tmp_path, {"a": study(base={"dataset": "cola"})})
    inputs = Inputs(Schedule(plan, Call()), tmp_path, print)
    assert any("bert_uncased" in str(path) for path in inputs.training(list(plan.runs)))


def test_a_given_revision_is_fetched_apart_from_the_default_one(tmp_path):
    base = {"dataset": "cola", "model": {"name": "bert-tiny", "revision": "v1"}}
    plan = planned(tmp_path, {"a": study(base=base)})
    inputs = Inputs(Schedule(plan, Call()), tmp_path, print)
    assert any(str(path).endswith("A-2@v1.path") for path in inputs.training(list(plan.runs)))


def test_studies_share_runs_and_each_run_is_in_one_job(tmp_path):
    plan = planned(tmp_path, {"a": study(), "b": study(["fedprox", "scaffold"])})
    assert len(plan.runs) == 3
    assert sorted(run for job in Schedule(plan, Call()).jobs for run in job.runs) == sorted(
        plan.runs
    )


def test_the_study_wins_over_the_preset_and_the_config_over_both(tmp_path):
    presets = {"demo": {"base": {"train": {"epochs": 7}}, "grid": {"method": ["scaffold"]}}}
    plan = planned(tmp_path, {"a": study(presets=presets), "b": study()}, studies="a", seeds=[4, 5])
    assert {
        (s.method.name, s.train.rounds, s.train.epochs, s.seed) for s in plan.runs.values()
    } == {
        ("scaffold", 2, 7, 4),
        ("scaffold", 2, 7, 5),
    }


def test_an_axis_keeps_the_options_that_all_its_components_share(tmp_path):
    base = {
        "dataset": "optdigits",
        "partition": {"name": "dirichlet", "clients": 50, "beta": 9},
        "attack": {"name": "lie", "ratio": 0.4, "z": 1},
    }
    grid = {"partition": ["iid", "dirichlet"], "attack": ["lie", "ipm"]}
    files = {"a": study(base=base, grid=grid, table={"rows": ["partition", "attack"]})}
    runs = planned(tmp_path, files).runs.values()
    assert {(spec.partition.clients, spec.attack.ratio) for spec in runs} == {(50, 0.4)}


def test_accuracy_decline_adds_the_clean_run(tmp_path):
    grid = {"aggregator": ["median"], "attack": ["min-sum"], "ratio": [0.4], "seed": [3]}
    table = {"rows": ["aggregator"], "metrics": ["accuracy-decline"]}
    runs = planned(tmp_path, {"a": study(grid=grid, table=table)}).runs.values()
    assert {(s.aggregator.name, s.attack.name, s.attack.ratio, s.seed) for s in runs} == {
        ("median", "min-sum", 0.4, 3),
        ("mean", "none", 0, 3),
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tabel": {}}, "tabel: unknown key; did you mean 'table'"),
        ({"grid": {"methods": ["fedavg"]}}, "grid.methods: unknown axis"),
        ({"grid": {"method": ["fedavg", "FedAvg"]}}, "listed twice"),
        ({"grid": {"method": ["fedavg"], "seed": [1, 1]}}, "names a seed twice"),
        ({"grid": {"method": []}}, "grid.method: .*at least 1"),
        ({"grid": {"method": ["fedavg"], "beta": [1, 2]}}, "put 'beta' in exactly one"),
        ({"grid": {"method": ["fedavg"], "beta": [-1]}}, "partition.beta: should be greater"),
        ({"table": {"rows": ["method"], "metrics": ["acuracy"]}}, "did you mean 'accuracy'"),
        ({"table": {"rows": ["method"], "colums": []}}, "table.colums: unknown key"),
        (
            {"table": {"rows": ["method"], "metrics": ["accuracy", "out-client-accuracy"]}},
            "two studies",
        ),
        (
            {
                "base": {"dataset": "pacs", "partition": {"held_out": "photo"}},
                "table": {"rows": ["method"], "metrics": ["out-client-accuracy"]},
            },
            "partition.held_out: an out-client metric",
        ),
        ({"grid": {"method": {"A": {}}}}, "grid.method: list its values"),
        (
            {"grid": {"method": ["fedavg"], "t": {"A": {"only": {"metod": []}}}}},
            "did you mean 'method'",
        ),
        ({"figures": {"<b>": {"kind": "labels", "caption": ""}}}, "'<b>' will name files"),
        (
            {"table": {"rows": ["method"], "baseline": "moon"}},
            "table.baseline: unknown name 'MOON'",
        ),
        ({"runs_of": "b"}, "runs_of: it takes the place"),
        ({"presets": {"papr": {}}}, "did you mean 'paper'"),
        ({"figures": {"f": {"kind": "bars", "caption": "", "compare": "method"}}}, "f.across"),
        ({"base": {"dataset": "usps", "aggregator": "krum", "partition": {"clients": 2}}}, "krum"),
    ],
)
def test_a_mistake_in_a_study_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=f"a.yaml: .*{message}"):
        planned(tmp_path, {"a": study(**changes)})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"preset": "papr"}, "did you mean 'paper'"),
        ({"prest": "paper"}, "did you mean 'preset'"),
        ({"studies": ["b"]}, "studies: there is no"),
        ({"threads": 0}, "threads: should be greater"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, config, message):
    with pytest.raises(UserError, match=f"config.yaml: .*{message}"):
        planned(tmp_path, {"a": study()}, **config)


def test_every_published_cell_is_a_run_of_another_study_or_has_no_meaning():
    plan = shipped("paper")
    ledger = plan.ledgers["reproduction"].study
    of_tables = {run for name in plan.studies for run in plan.runs_of[name]}
    refused = set()
    for line in (line for line in ledger.lines if not line.further):
        seeds = [0] if line.cell.paper == "atr-bench" else [1, 2, 3]
        try:
            assert {s.name for seed in seeds for s in ledger.specs(line, seed)} <= of_tables, line
        except NotApplicableError:
            refused.add((line.cell.dataset, "fedbn" in line.cell.method))
            assert ledger.published[line.cell].value is None
    assert refused == {("twitter", True)}
