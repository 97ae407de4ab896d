"""Components in users' own files and packages, and `fedcore check`."""

import importlib
import os
import py_compile
import sys
import textwrap

import pytest
import torch
import yaml

import fedcore
from fedcore import UserError
from fedcore.core.part import Part
from fedcore.core.spec import KINDS
from fedcore.data.store import Store
from fedcore.models.libraries import BertTiny
from fedcore.runs import plugins as plugin_loader
from fedcore.runs.check import examine
from fedcore.runs.resolve import load_spec, resolve
from tests.helpers import personal, small
from tests.project import ROOT

HEADER = """import numpy as np
import torch
from dataclasses import replace
from fedcore.plugin import *
"""
HALF = """
class Half(Aggregator):
    name = "half"
    scale: Positive = 0.5

    def combine(self, updates, context):
        return self.scale * updates.mean(0)
"""
EVERY_KIND = """
class Slow(Part):
    name = "slow"

    def plan(self, job, client, server):
        return job.trained_with(lr=job.train.lr / 2)

class Silent(Attack):
    name = "silent"

    def tamper(self, sight):
        return 0 * sight.own

class Narrow(Model):
    name, reads = "narrow", ("images", "vectors")

    def build(self, shape, classes):
        nn, inputs = torch.nn, int(np.prod(shape))
        return nn.Sequential(nn.Flatten(), nn.Linear(inputs, 32), nn.Tanh(), nn.Linear(32, classes))

class Blobs(OwnData):
    name = "blobs"
    count: Count = 300

    def load(self):
        labels = np.arange(self.count) % 3
        noise = stream("blobs").normal(size=(self.count, 3))
        return Examples(4 * np.eye(3)[labels] + noise, labels)

class InTurn(ByLabel):
    name = "in-turn"

    def deal(self, labels, random):
        return Assignment([np.arange(k, len(labels), self.clients) for k in range(self.clients)])
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def written(code, name="mine.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(HEADER + textwrap.dedent(code))
        return name

    return written


def test_every_kind_comes_from_one_file_and_combines_with_the_rest(write):
    own = {"dataset": "blobs", "partition": "in-turn", "model": "narrow", "attack": "silent"}
    own |= {"aggregator": {"name": "nnm-half", "scale": 1}, "plugins": [write(HALF + EVERY_KIND)]}
    shared = fedcore.run(small(method="slow-moon", train={"rounds": 12}, **own))
    assert shared.metrics["accuracy"] > 90 and shared.spec["plugins"] == ["mine.py"]
    assert "attacker-share" not in shared.metrics  # the rule did not say whose updates it took
    assert fedcore.run(shared.spec).weights_sha256 == shared.weights_sha256
    assert fedcore.run(personal(method="slow-ditto-ft", **own)).status == "completed"


def test_an_edit_renames_only_the_runs_that_use_the_file(write):
    def names():
        return [resolve(small(plugins="mine.py", aggregator=a)).name for a in ("half", "mean")]

    write("from helper import FACTOR\n" + HALF)
    write("FACTOR = 1", "helper.py")
    first = names()
    assert first[1] == resolve(small()).name and names() == first
    write("FACTOR = 2", "helper.py")
    second = names()
    write("from helper import FACTOR\n" + HALF.replace("mean(0)", "sum(0)"))
    third = names()
    assert len({first[0], second[0], third[0]}) == 3 and first[1] == second[1] == third[1]
    assert fedcore.aggregate("half", [[1.0], [3.0]]).item() == 2


def test_each_plugin_gets_its_own_neighbours(write):
    for k in (1, 2):
        write(f"K = {k}", f"p{k}/utils.py")
        code = HALF.replace('"half"', f'"times-{k}"').replace("self.scale", "K")
        plugin_loader.load(write("from utils import K\n" + code, f"p{k}/rule.py"))
    assert [fedcore.aggregate(f"times-{k}", [[1.0]]).item() for k in (1, 2)] == [1, 2]


SCALED = """
{top}
class Scaled(Aggregator):
    name = "{name}"

    def combine(self, updates, context):
        {inside}
        return FACTOR * updates.mean(0)
"""
# The entry in `plugins`, the rule's file, the file that holds its factor, and how it gets there.
LAYOUTS = {
    "neighbour": ("mine.py", "mine.py", "helper.py", "from helper import FACTOR"),
    "folder": ("mine.py", "mine.py", "kit/k.py", "from kit import k; FACTOR = k.FACTOR"),
    "package": ("lab", "lab/__init__.py", "lab/k.py", "from .k import FACTOR"),
    "module of a package": ("lab.rule", "lab/rule.py", "lab/k.py", "from lab.k import FACTOR"),
}


def edit_unnoticed(path, old, new):
    """An edit that Python's cache misses, as the file keeps its size and its time of change."""
    py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def scaled_spec(entry, name="scaled"):
    return resolve(small(plugins=[entry], aggregator=name))


def factor_of(spec):
    return spec.aggregator.combine(torch.ones(1, 1), None).item()


@pytest.fixture
def importable(write, tmp_path):
    """The test's folder is on the import path, and its modules are forgotten afterwards."""
    sys.path.insert(0, str(tmp_path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("lab", "lone")]:
        del sys.modules[name]


@pytest.mark.parametrize("where", ["top", "inside"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_code_that_runs_is_the_code_that_names_the_run(
    write, tmp_path, importable, layout, where
):
    entry, rule, helper, statement = LAYOUTS[layout]
    write("", "lab/__init__.py")
    write(SCALED.format(**{"name": "scaled", "top": "", "inside": "", where: statement}), rule)
    write("FACTOR = 1", helper)
    first = scaled_spec(entry)
    edit_unnoticed(tmp_path / helper, "= 1", "= 2")
    assert factor_of(first) == 1  # it was named before the edit
    second = scaled_spec(entry)
    assert second.name != first.name
    assert [factor_of(spec) for spec in (second, first, second)] == [2, 1, 2]

    edit_unnoticed(tmp_path / helper, "= 2", "= 1")
    restored = scaled_spec(entry)
    assert restored.name == first.name and factor_of(restored) == 1


@pytest.mark.parametrize("imported_before", [False, True])
def test_a_module_is_not_taken_from_a_stale_cache(write, tmp_path, importable, imported_before):
    write(SCALED.format(name="scaled", top="FACTOR = 1", inside=""), "lone.py")
    if imported_before:
        importlib.import_module("lone")
    edit_unnoticed(tmp_path / "lone.py", "= 1", "= 2")
    assert factor_of(scaled_spec("lone")) == 2


def test_components_that_the_caller_imported_from_a_package_belong_to_it(write, importable):
    write("", "lab/__init__.py")
    write(HALF, "lab/rule.py")
    importlib.import_module("lab.rule")
    assert [each.name for each in plugin_loader.load("lab")] == ["half"]


def test_each_plugin_gets_its_own_neighbours_inside_its_functions(write):
    specs = []
    for k in (1, 2):
        write(f"FACTOR = {k}", f"p{k}/utils.py")
        code = SCALED.format(name=f"times-{k}", top="", inside="from utils import FACTOR")
        specs.append(scaled_spec(write(code, f"p{k}/rule.py"), f"times-{k}"))
    assert [factor_of(spec) for spec in specs * 2] == [1, 2, 1, 2]


def test_a_library_stays_loaded_though_a_folder_beside_the_plugin_has_its_name(write):
    write("", "yaml/notes.py")
    plugin_loader.load(write("import yaml\n" + HALF))
    assert sys.modules["yaml"] is yaml


def test_paths_are_relative_to_the_spec_and_are_no_part_of_a_name(write, tmp_path):
    for folder in ("a b", "é"):
        write(HALF, f"{folder}/my rule.py")
        spec = small(plugins=["my rule.py"], aggregator="half")
        (tmp_path / folder / "run.yaml").write_text(yaml.safe_dump(spec))
    first, second = (load_spec(tmp_path / folder / "run.yaml") for folder in ("a b", "é"))
    assert first.name == second.name and second.plugins == ["é/my rule.py"]


def test_an_installed_package_is_found_by_its_entry_point(write, tmp_path):
    write(HALF, "lab_rules/__init__.py")
    (info := tmp_path / "lab_rules-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab-rules\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[fedcore.plugins]\nrules = lab_rules\n")
    sys.path.insert(0, str(tmp_path))
    plugin_loader.load_installed.cache_clear()
    assert fedcore.run(small(aggregator="half")).spec["plugins"] == ["lab_rules"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def broken(:", r"mine\.py: line 5"),
        ("\nimport no_such_module", r"mine\.py: line 6: ModuleNotFoundError"),
        ("x = 1", "defines no component"),
        (HALF.replace('"half"', '"Multi_Krum"'), "is built in"),
        (HALF.replace('"half"', '"=="'), "needs a letter or a digit"),
    ],
)
def test_a_mistake_in_a_plugin_is_named(write, code, message):
    with pytest.raises(UserError, match=message):
        resolve(small(plugins=[write(code)]))


def test_other_mistakes_around_plugins(write):
    for given, message in (
        ({"plugins": ["absent.py"]}, "absent.py: No such file"),
        ({"plugins": ["absent"]}, "no such module"),
        ({"plugins": {"a": 1}}, "expected a list"),
        ({"plugins": [write(HALF, "a.py"), write(HALF, "b.py")]}, "both define 'half'"),
        ({"plugins": ["a.py"], "aggregator": {"name": "half", "scale": -1}}, "aggregator.scale"),
        ({"plugins": [write(HALF.replace(".mean(0)", ""))], "aggregator": "half"}, "as long as"),
        (
            {
                "plugins": [write(EVERY_KIND.replace("arange(k,", "arange(0,"), "c.py")],
                "partition": "in-turn",
            },
            "no row twice",
        ),
    ):
        with pytest.raises(UserError, match=message):
            fedcore.run(small(**given))


def failures(component):
    return [each.question for each in examine(component, Store.open()) if each.answer == "NO"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return replace(update, delta=2 * update.delta)", []),
        ("return update", ["is not FedAvg under another name"]),
        ("return replace(update, delta=0 * update.delta)", ["learns"]),
        (
            "return replace(update, delta=update.delta * torch.rand(1))",
            ["is repeatable", "resumes exactly"],
        ),
        (
            "SEEN[client.id] = update.delta + (SEEN.get(client.id, 0) / 2 if server.round else 0)\n"
            "        return replace(update, delta=SEEN[client.id])",
            ["resumes exactly"],
        ),
        (
            "return replace(update, delta=update.delta / (len(client.samples) > 5) / 2)",
            ["survives tiny clients"],
        ),
    ],
    ids=["sound", "fedavg", "idle", "unseeded", "hidden state", "divides by zero"],
)
def test_the_check_finds_exactly_the_fault_that_a_method_has(write, body, expected):
    code = "SEEN = {}\nclass Mine(Part):\n    name = 'mine'\n"
    code += f"    def report(self, update, fit, client, server):\n        {body}\n"
    (component,) = plugin_loader.load(write(code))
    assert failures(component) == expected


def test_the_check_names_the_line_of_a_crash(write):
    (component,) = plugin_loader.load(write(HALF.replace("mean(0)", "meen(0)")))
    found = next(examine(component, Store.open()))
    assert found.answer == "NO" and "mine.py: line 11: AttributeError" in found.detail


def attack_that(body):
    head = "class Mine(Attack):\n    name = 'mine'\n    def tamper(self, sight):\n"
    return head + textwrap.indent(body, " " * 8)


def test_the_check_reaches_what_an_attack_does_when_it_is_rejected(write):
    body = "loud = -1000 * sight.mean()\n"
    body += "return loud if sight.try_rule(loud).chosen()[-1] else self.missing"
    (component,) = plugin_loader.load(write(attack_that(body)))
    assert failures(component) == ["runs against other rules"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return Tampered(-sight.mean(), {'attack/z': 1.0})", "entry 'attack/z' is of type float"),
        ("self.start = 2", "keep state in a `memory`"),
    ],
)
def test_the_check_says_how_to_keep_state(write, body, message):
    (component,) = plugin_loader.load(write(attack_that(body)))
    assert any(message in each.detail for each in examine(component, Store.open()))


def test_the_check_takes_every_kind(write):
    for component in plugin_loader.load(write(EVERY_KIND)):
        answers = [each.answer for each in examine(component, Store.open())]
        assert "NO" not in answers and answers.count("yes") >= 3, component.name


TAKE_LONG = ("resnet", "trace-distillation", "fedsa-lora", "ffa-lora", "flora", "flexlora", "fedit")
BUILT_IN = [
    pytest.param(each, marks=pytest.mark.long if each.name.startswith(TAKE_LONG) else ())
    for base in (Part, *KINDS.values())
    for each in base.registered().values()
    if each.kind != "dataset" or each.name.startswith("optdigits")
]


@pytest.mark.slow
@pytest.mark.parametrize("component", BUILT_IN, ids=lambda each: f"{each.kind}-{each.name}")
def test_the_built_in_components_pass_the_check(component, real_data):
    needs = {"gin": "cora", "louvain": "cora", "bert-tiny": BertTiny.repository}
    needs |= dict.fromkeys(("mf", "user", "item"), "movielens-100k")
    if component.name in needs:
        real_data(needs[component.name])
    found = list(examine(component, Store.open()))
    assert [each for each in found if each.answer == "NO"] == []
    # These need a name or a path to be given, or a download.
    if component.name not in ("torchvision", "hugging-face", "causal-lm", "file"):
        assert [each.answer for each in found].count("yes") >= 3


def test_the_examples_are_as_short_as_the_tutorial_says():
    for name in ("my_rule.py", "my_rule.yaml"):
        assert len((ROOT / "examples" / name).read_text().splitlines()) <= 16
