"""The report in a browser, and what a brief call prints."""

import re

import pytest

from tests.browser import CHROMIUM, opened_report
from tests.project import TINY, Project, study

pytestmark = pytest.mark.slow
BROKEN = """
from fedcore.plugin import Part

class Broken(Part):
    name = "broken"

    def start(self, server):
        raise RuntimeError("it cannot start")
"""


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_a_reader_finds_the_training_a_table_and_a_runs_spec(tmp_path):
    curves = {"curves": {"kind": "curves", "caption": "By round.", "compare": "method"}}
    project = Project(tmp_path, {"a": study(figures=curves, track="adaptation")})
    lines = project.snakemake("all", "--config", "brief=True").splitlines()
    assert "Runs to train: 2." in lines and len(lines) < 10
    assert lines[-1].startswith("Built 1 table and 1 figure. Open results/report/summary.html")
    assert "Adaptation" in project.read("results/report/summary.html")
    # Under another preset the report must still show the jobs that were run.
    assert "Missing metadata" not in project.snakemake("--report", "--config", "preset=laptop")

    with opened_report(tmp_path / "report.html") as page:
        page.set_viewport_size({"width": 1400, "height": 200})  # shorter than the findings
        assert page.get_by_role("heading", name="Findings").bounding_box()["y"] >= 0
        page.set_viewport_size({"width": 1400, "height": 900})
        rules = {"download", "prepare", "partition", "train", "table"}
        assert rules <= set(page.evaluate("rulegraph_spec.data[0].values.map(node => node.rule)"))
        page.get_by_role("link", name="Small").last.click()
        page.get_by_role("row", name="table.html (demo)").get_by_role("link").first.click()
        table = page.frame_locator("iframe")
        table.get_by_role("row", name="FedProx").locator("td").click()
        record = table.locator("dialog").inner_text()
        assert re.search(r"optdigits_fedprox_s0_\w+", record) and "commit" in record
        assert 'method: { "name": "fedprox", "mu": 0.01' in record
        times = page.evaluate("runtimes_spec.data.values")
        assert rules <= {job["rule"] for job in times if job["runtime"] > 0}
        assert sum(job["rule"] == "train" for job in times) == 2

        page.reload()
        page.get_by_role("link", name="All studies").click()
        page.get_by_role("row", name="overview.html").get_by_role("link").first.click()
        assert "Adaptation" in page.frame_locator("iframe").locator("body").inner_text()


def test_a_brief_call_still_shows_a_failure(tmp_path):
    file = study(["broken"], base={"dataset": "optdigits", "plugins": ["broken.py"], **TINY})
    project = Project(tmp_path, {"a": file})
    (tmp_path / "broken.py").write_text(BROKEN)
    output = project.snakemake("tables/a.md", "--config", "brief=True", status=1)
    assert "it cannot start" in output and "Some runs have failed. See results/logs" in output
