"""The release's studies keep their run names, so that nobody's results are orphaned.

The studies and the names are those of commit 3b214b4. Runs whose numbers have since been
corrected are left out: three components' definitions, and Ditto's rate on the graphs.
"""

import hashlib
import json

import pytest

from fedcore.studies.plan import Plan
from tests.project import ROOT

FIXTURES = ROOT / "tests/fixtures"
RELEASED = json.loads((FIXTURES / "run-names.json").read_text())
CORRECTED = ("fedproc", "fltrust", "nbafl", "cora_ditto", "citeseer_ditto", "pubmed_ditto")


def summary(names):
    kept = sorted(name for name in names if not any(word in name for word in CORRECTED))
    return f"{len(kept)} runs, {hashlib.sha256(' '.join(kept).encode()).hexdigest()[:16]}"


@pytest.mark.parametrize(
    "preset",
    ["demo", *(pytest.param(name, marks=pytest.mark.slow) for name in ("laptop", "paper"))],
)
def test_each_study_has_the_run_names_of_the_release(preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planned = Plan({"preset": preset}, FIXTURES / "release-config").runs_of
    assert {study: summary(names) for study, names in planned.items()} == RELEASED[preset]
