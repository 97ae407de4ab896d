"""`fedcore init --upgrade`, on a project of the first release."""

import json
import shutil
from pathlib import Path

import pytest

from fedcore import UserError
from fedcore.studies.plan import Plan
from fedcore.studies.project import create_project, upgrade_project
from tests.project import ROOT, Project

# What the release wrote, cut down to the start of its rules, one study and one finished run.
RELEASED = Path(__file__).with_name("released_project")
FINISHED = "optdigits_fedavg_s0_613accecb7"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, {})
    shutil.rmtree(tmp_path / "replay")
    (tmp_path / "envs/workflow.yaml").unlink()
    (tmp_path / "config/presets/rehearsal.yaml").unlink()
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    return project


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_old_workflow_is_told_in_one_line_to_upgrade(project, capsys):
    with pytest.raises(SystemExit, match="2"):
        Plan.or_exit({}, project.folder / "config", whole=True)
    (line,) = capsys.readouterr().err.splitlines()
    assert "`fedcore init --upgrade`" in line
    with pytest.raises(UserError, match="add `--upgrade`"):
        create_project(project.folder)


def test_an_upgrade_changes_only_the_workflow_and_keeps_the_old_files(project):
    for edited in ("examples/my_rule.py", "slurm/config.yaml", "reports/measured/atr-bench.csv"):
        (project.folder / edited).write_text("my own")
    before = contents(project.folder)
    message = upgrade_project(project.folder)
    after = contents(project.folder)

    replaced = {name for name in before if after[name] != before[name]}
    assert replaced == {"Snakefile", "workflow/rules/common.smk"}
    assert all(after[name] == (ROOT / name).read_bytes() for name in replaced)
    backup = project.folder / "before-upgrade/1"
    assert str(backup) in message and contents(backup) == {name: before[name] for name in replaced}
    assert {"replay/atr/afl.py", "envs/workflow.yaml", "config/presets/rehearsal.yaml"} < set(after)
    assert list(contents(project.folder / "config/studies")) == ["tiny.yaml"]

    assert upgrade_project(project.folder) == "added 0 files and replaced 0"
    (project.folder / "Snakefile").write_text("edited")
    upgrade_project(project.folder)
    assert project.read("before-upgrade/2/Snakefile") == "edited"
    assert contents(backup)["Snakefile"] == before["Snakefile"]


def test_after_an_upgrade_only_the_unfinished_run_is_trained(project):
    before = project.results()
    project.fedcore("init", "--upgrade")
    project.snakemake("tables/tiny.md")
    assert "eval_samples" in json.loads(project.read(f"results/specs/{FINISHED}.json"))["train"]
    assert [run for run, _ in project.results().items() - before.items()] == [
        "optdigits_fedprox_s0_8f986a5299"
    ]
    assert "65.77" in project.read("tables/tiny.md")


def test_a_folder_that_is_no_project_is_not_upgraded(tmp_path):
    with pytest.raises(UserError, match=r"has no config/config\.yaml"):
        upgrade_project(tmp_path)
    assert not contents(tmp_path)
