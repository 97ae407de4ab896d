"""How variants are found and applied, and what keeps them from being used by accident."""

import ast
import sys

import pytest
import yaml

from fedcore import UserError
from fedcore.reproduction.replay import Replay
from fedcore.runs.plugins import load
from fedcore.runs.resolve import resolve
from fedcore.studies.plan import Plan
from tests.project import ROOT, Project, study

FOLDER = ROOT / "replay"
FILES = sorted(FOLDER.rglob("*.py"))


def test_a_variant_keeps_the_named_options_and_the_rest_of_the_spec():
    defined = resolve({"dataset": "usps", "method": {"name": "fedprox", "mu": 0.5}, "seed": 3})
    spec = Replay(FOLDER).published(defined)
    assert (spec.method.name, spec.method.parts[0].mu) == ("atr-fedprox", 0.5)
    assert (spec.dataset, spec.train, spec.seed) == (defined.dataset, defined.train, 3)
    assert "This run follows ATR-Bench's code" in " ".join(spec.caveats)


def test_a_run_without_a_departure_keeps_its_name():
    defined = resolve({"dataset": "usps", "aggregator": "rfa", "attack": "pair-flipping"})
    assert Replay(FOLDER).published(defined).name == defined.name


def test_a_variant_cannot_be_picked_by_its_name_alone():
    with pytest.raises(UserError, match="unknown name"):
        resolve({"dataset": "usps", "aggregator": "atr-dnc"})
    load([str(FOLDER / "atr/dnc.py")])
    with pytest.raises(UserError, match=r"copies a departure of ATR-Bench's code.*`plugins`"):
        resolve({"dataset": "usps", "aggregator": "atr-dnc"})


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_variants_use_only_the_plugin_interface_and_each_file_is_used():
    neighbours = {path.stem for path in FILES}
    imported = {name for path in FILES for name in imported_by(path)}
    foreign = {name for name in imported if name.split(".")[0] not in sys.stdlib_module_names}
    assert foreign - neighbours <= {"fedcore.plugin", "numpy"}
    listed = {FOLDER / variant.file for variant in Replay(FOLDER).variants}
    assert [path for path in FILES if path not in listed and path.stem not in imported] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"file": "atr/nothing.py"}, "there is no atr/nothing.py"),
        ({"where": {"agregator": "dnc"}}, "did you mean 'aggregator'"),
        ({"keeps": ["coordinate"]}, "did you mean 'coordinates'"),
    ],
)
def test_a_mistake_in_a_list_of_variants_is_named(tmp_path, change, message):
    (tmp_path / "atr").mkdir()
    (tmp_path / "atr/dnc.py").write_bytes((FOLDER / "atr/dnc.py").read_bytes())
    entry = {"file": "atr/dnc.py", "where": {"aggregator": "dnc"}} | change
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"variants": [entry]}))
    with pytest.raises(UserError, match=message):
        Replay(tmp_path).published(resolve({"dataset": "usps", "aggregator": "dnc"}))


def test_replay_plans_only_the_studies_with_a_departure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Project(tmp_path, {"both": study(), "plain": study(["fedavg"])})
    defined, replayed = (Plan({"replay": on}, tmp_path / "config").runs_of for on in (False, True))
    assert set(replayed) == {"both_as_published"}
    assert set(replayed["both_as_published"]) & set(defined["both"]) == set(defined["plain"])


@pytest.mark.slow
def test_replay_builds_a_captioned_table_under_another_name(tmp_path):
    project = Project(tmp_path, {"small": study()})
    project.snakemake("tables/small.md")
    defined = project.read("tables/small.md")
    project.snakemake("all", "--config", "replay=True")
    replayed = project.read("tables/small_as_published.md")
    assert "As published: these runs follow the paper's code" in replayed
    assert "As published" not in defined and project.read("tables/small.md") == defined
    methods = sorted(name.split("_")[1] for name in project.results())
    assert methods == ["atr-fedprox", "fedavg", "fedprox"]
