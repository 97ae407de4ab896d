"""The commands of docs/tutorial.md, as they stand there."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fedcore import Result
from tests.conftest import REAL_DATA
from tests.project import HAS_LATEX, ROOT, Project, pdflatex
from tests.stand_ins import write_stand_ins

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
RULE, METHOD, HOSPITALS = re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)


def shell(script, project):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": project.folder, "env": os.environ | {"PATH": path}, "text": True}
    done = subprocess.run(["bash", "-ec", script], capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_its_listings_are_the_examples():
    listings = re.findall(r"```(?:python|yaml)\n(.*?)```", TUTORIAL, re.DOTALL)
    assert len(listings[-1].splitlines()) < 20
    for listing, file in zip(
        listings, ("my_rule.py", "my_method.yaml", "hospitals.yaml"), strict=True
    ):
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
@pytest.mark.long
def test_a_new_method_on_a_table(tmp_path):
    project = Project(tmp_path)
    shell(METHOD, project)
    assert len(project.results()) == 9 and len(list(tmp_path.glob("results/searches/*.txt"))) == 3
    cells = pd.read_csv(tmp_path / "tables/my_method.csv").query("metric == 'weighted-accuracy'")
    assert (cells["mean"] > 65).all() and cells["note"].str.startswith("Best of 4 trials").all()
    assert torch.load(tmp_path / "balanced.pt")["head.weight"].shape == (2, 128)


@pytest.mark.slow
def test_from_four_hospitals_files_to_predictions(tmp_path):
    project, real = Project(tmp_path), Path(REAL_DATA or "absent").expanduser() / "heart-disease"
    if not real.is_dir():
        write_stand_ins(tmp_path, ["heart-disease"])
    shutil.copytree(real if real.is_dir() else tmp_path / "heart-disease", tmp_path / "hospitals")
    shell(HOSPITALS, project)
    cells = pd.read_csv(tmp_path / "tables/hospitals.csv").set_index(["client", "method"])["mean"]
    assert list(cells.index.unique("client")) == [
        "cleveland",
        "hungarian",
        "switzerland",
        "va",
        "all",
    ]

    rows = pd.read_csv(tmp_path / "partition.csv")
    rows = rows.merge(pd.read_csv(tmp_path / "predictions.csv"), on=["file", "line", "client"])
    files = {f: pd.read_csv(tmp_path / f, header=None, na_values="?") for f in set(rows["file"])}
    raw = pd.DataFrame([files[row.file].iloc[row.line - 1] for row in rows.itertuples()])
    is_ill = raw[13].to_numpy() > 0
    train, test = (rows["split"].to_numpy() == split for split in ("train", "test"))
    (run,) = tmp_path.glob("results/runs/table_ditto_s1_*")
    auroc = roc_auc_score(is_ill[test], rows["probability 1 or 2 or 3 or 4"][test])
    assert auroc == pytest.approx(Result.load(run).metrics["auroc"])

    if real.is_dir():
        inputs = pd.get_dummies(raw.iloc[:, :10], columns=[2, 6]).to_numpy(float)
        steps = SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression()
        pooled = make_pipeline(*steps).fit(inputs[train], is_ill[train])
        expected = roc_auc_score(is_ill[test], pooled.decision_function(inputs[test]))
        assert cells["all", "global-train"] == pytest.approx(expected, abs=0.01)
