"""A study's `options`, and what the shipped studies set."""

import pytest

from fedcore import UserError
from fedcore.studies.plan import Plan
from fedcore.util.files import read_yaml
from tests.project import ROOT, Project, study


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(tmp_path, **studies):
    return Plan({}, Project(tmp_path, studies).folder / "config")


def test_options_reach_every_cell_unless_it_sets_them_and_no_label_shows_them(tmp_path):
    grid = {"attack": ["min-sum", {"name": "min-sum", "direction": "sign"}, "min-max"], "seed": [0]}
    options = {"min-sum": {"direction": "plus-std"}}
    lender = study(grid=grid, table={"rows": ["attack"]}, options=options)
    plan = planned(tmp_path, a=lender, b={"title": "B", "runs_of": "a", "table": lender["table"]})
    for name in ("a", "b"):
        cells = plan.studies[name].cells
        assert {c.at["attack"]: s.attack.direction for c in cells for s in c.specs.values()} == {
            "Min-Sum": "plus-std",
            "Min-Sum (direction=sign)": "sign",
            "Min-Max": "std",
        }


def test_an_option_goes_to_its_own_part_of_a_method(tmp_path):
    methods = ["fedprox-moon", [{"name": "fedprox", "mu": 3}, {"name": "moon", "mu": 4}]]
    methods.append([{"name": "moon", "mu": 5}, "fedprox"])
    options = {"fedprox": {"mu": 0.5}, "moon": {"mu": 2}}
    runs = planned(tmp_path, a=study(methods, options=options)).runs.values()
    found = [{part.name: part.mu for part in spec.method.parts} for spec in runs]
    assert sorted((each["fedprox"], each["moon"]) for each in found) == [(0.5, 2), (0.5, 5), (3, 4)]


def test_options_rename_no_run_that_lacks_their_component(tmp_path):
    # The rule has no name here, so the protocol chooses it.
    base = {"protocol": "pfl", "dataset": "optdigits", "aggregator": {"nnm": True}}
    plain = study(["fedavg", "ft", {"name": "ditto-ft", "lam": 2}, ["ditto", "ft"]], base=base)
    plan = planned(tmp_path, a=plain, b=plain | {"options": {"fedbn": {"estimate": True}}})
    assert set(plan.studies["a"].runs) == set(plan.studies["b"].runs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fedbnn": {"estimate": True}}, "options.fedbnn: .*did you mean 'fedbn'"),
        ({"fedbn": {"estimat": True}}, "options.fedbn: .*did you mean 'estimate'"),
        ({"min-sum": {"direction": "up"}}, "options.min-sum: .*direction"),
        ({"min-sum": {"name": "lie"}}, "options.min-sum.name: `name` is not an option"),
    ],
)
def test_a_mistake_in_the_options_is_reported(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        planned(tmp_path, a=study(options=options))


def test_a_study_that_borrows_its_runs_cannot_have_options(tmp_path):
    borrower = {"title": "B", "runs_of": "a", "table": {"rows": ["method"]}}
    with pytest.raises(UserError, match="options: the runs are a's"):
        planned(tmp_path, a=study(), b=borrower | {"options": {"fedprox": {"mu": 1}}})


def test_the_byzantine_study_has_the_authors_sign_and_a_lie_that_attacks():
    config = {"preset": "laptop", "studies": "byzantine", "aggregators": "median", "seeds": 0}
    attacks = {spec.attack for spec in Plan(config, ROOT / "config").runs.values()}
    assert {each.z for each in attacks if each.name == "lie"} == {1.5}
    assert {(each.name, each.direction) for each in attacks if each.name.startswith("min-")} == {
        ("min-sum", "plus-std"),
        ("min-max", "plus-std"),
    }


@pytest.mark.parametrize("name", ["generalization", "privacy", "resources"])
def test_the_studies_with_fedbn_estimate_statistics(name):
    options = read_yaml(ROOT / "config" / "studies" / f"{name}.yaml")["options"]
    assert options["fedbn"] == {"estimate": True}
