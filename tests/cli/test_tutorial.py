"""The commands of docs/tutorial.md, as they stand there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from tests.project import HAS_LATEX, ROOT, Project, pdflatex

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
RULE, METHOD = re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)


def shell(script, project):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": project.folder, "env": os.environ | {"PATH": path}, "text": True}
    done = subprocess.run(["bash", "-ec", script], capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_its_listings_are_the_examples():
    for kind, file in (("python", "my_rule.py"), ("yaml", "my_method.yaml")):
        (listing,) = re.findall(rf"```{kind}\n(.*?)```", TUTORIAL, re.DOTALL)
        assert set(listing.splitlines()) <= {
            "",
            *(ROOT / "examples" / file).read_text().splitlines(),
        }


@pytest.mark.slow
def test_a_new_rule(tmp_path):
    project = Project(tmp_path)
    output = shell(RULE, project)
    assert output.count(" yes") == 5 and re.search(r"^all +108 +0 +108 +\d+", output, re.MULTILINE)
    assert re.search(r"^all +108 +0 +0 +0 +0$", output, re.MULTILINE)
    cells = pd.read_csv(tmp_path / "tables/my_rule.csv").query("aggregator == 'near-median'")
    assert cells["pairs"].tolist() == [3] * 4 and (cells["low"] < cells["high"]).all()
    if HAS_LATEX:
        assert "Near the median" in pdflatex(tmp_path / "tables/my_rule.tex")

    before, rule = project.results(), tmp_path / "examples/my_rule.py"
    rule.write_text(rule.read_text().replace("near * context.weights", "near * 1.0"))
    shell(RULE.splitlines()[2], project)
    again = [run for run, _ in project.results().items() - before.items()]
    assert len(again) == 12 and all("near-median" in run for run in again)


@pytest.mark.slow
def test_a_new_method_on_a_table(tmp_path):
    project = Project(tmp_path)
    shell(METHOD, project)
    assert len(project.results()) == 9 and len(list(tmp_path.glob("results/searches/*.txt"))) == 3
    cells = pd.read_csv(tmp_path / "tables/my_method.csv").query("metric == 'weighted-accuracy'")
    assert (cells["mean"] > 65).all() and cells["note"].str.startswith("Best of 4 trials").all()
    assert torch.load(tmp_path / "balanced.pt")["head.weight"].shape == (2, 128)
