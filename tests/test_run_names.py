"""The shipped studies keep the run names of the release, so that nobody's results are orphaned.

The fixture was computed with commit 3b214b4. Change an entry only with a change that is meant to
rename runs: a raised `version`, or an edit to that study.
"""

import hashlib
import json

import pytest

from fedcore.pipeline.plan import Plan
from tests.project import ROOT

RELEASED = json.loads((ROOT / "tests/fixtures/run-names.json").read_text())


def summary(names):
    joined = "\n".join(sorted(names))
    return {"runs": len(names), "sha256": hashlib.sha256(joined.encode()).hexdigest()[:16]}


@pytest.mark.parametrize(
    "preset",
    ["demo", *(pytest.param(name, marks=pytest.mark.slow) for name in ("laptop", "paper"))],
)
def test_each_study_has_the_run_names_of_the_release(preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planned = Plan({"preset": preset}, ROOT / "config").runs_of
    assert {study: summary(planned[study]) for study in RELEASED[preset]} == RELEASED[preset]
