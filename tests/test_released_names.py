"""Programs and plugins that were written against a release keep working."""

import importlib
import json
from pathlib import Path

import pytest

import fedcore
from fedcore import UserError
from fedcore.plugin import Part
from tests.helpers import command, small

RELEASED = json.loads((Path(__file__).parent / "fixtures/released-names.json").read_text())


@pytest.mark.parametrize("module", RELEASED)
def test_every_released_name_imports_from_its_old_place(module):
    found = importlib.import_module(module)
    assert [name for name in RELEASED[module] if not hasattr(found, name)] == []


def test_an_old_place_gives_the_same_object_as_the_new_one():
    from fedcore.engine.job import Job

    assert Job is fedcore.plugin.Job
    with pytest.raises(ImportError):
        from fedcore.engine.job import Nothing  # noqa: F401


def test_a_plugin_may_not_take_a_released_name():
    with pytest.raises(UserError, match="'FedProx' is built in"):
        type("Mine", (Part,), {"name": "FedProx"})


def test_a_plugin_takes_the_name_of_a_later_built_in_with_a_notice(tmp_path):
    code = "from fedcore.plugin import Schedule\nclass Mine(Schedule):\n    name = 'cosine'\n"
    (tmp_path / "mine.py").write_text(code)
    spec = small(plugins=["mine.py"], train={"rounds": 2, "schedule": "cosine"})
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    done = command("run", "spec.json", "--out", "run", cwd=tmp_path)
    assert "a plugin's schedule 'cosine' takes the place of the built-in one" in done.stderr
    constant = fedcore.run(small(train={"rounds": 2}))
    assert fedcore.Result.load(tmp_path / "run").weights_sha256 == constant.weights_sha256


def test_a_releases_plugins_keep_their_numbers_though_their_names_are_now_built_in(tmp_path):
    spec = Path(__file__).with_name("fixtures") / "release-plugins/spec.json"
    assert command("run", spec, "--out", tmp_path).returncode == 0
    result = fedcore.Result.load(tmp_path)
    # The release itself gave this name and these losses.
    assert result.name == "optdigits_fedprox-fedsam_bucketing-mean_mimic_s0_c27f99df8a"
    losses = [row["loss"] for row in result.history]
    assert losses == pytest.approx([2.149678, 1.958133, 1.816920], abs=1e-5)
