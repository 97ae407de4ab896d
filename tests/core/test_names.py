"""Users' names stay text everywhere, from a plugin to the report."""

import csv
import html
import io
import re

import pytest

from fedcore.report import escaping
from tests.project import HAS_LATEX, Project, pdflatex, study

pytestmark = pytest.mark.slow

NAMES = ["my_rule", "A&B 50%", "=x", "a|b", "<b>", "Ça va é", "*$(touch hit)`'\""]
RULES = "from fedcore.plugin import Aggregator\n" + "".join(
    f"class R{k}(Aggregator):\n    name = {name!r}\n"
    "    def combine(self, updates, context):\n        return updates.mean(0)\n"
    for k, name in enumerate(NAMES)
)
STUDY = "A&B 50% =x é $(touch hit)"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("names"), {})
    (project.folder / "my rules; é.py").write_text(RULES, encoding="utf-8")
    visits = project.folder / "=it's $(touch hit) & é.csv"
    (project.folder / "examples/visits.csv").rename(visits)
    content = study(
        title="<b>A&B 50% a|b",
        plugins=["my rules; é.py"],
        base={
            "dataset": {"name": "table", "path": visits.name, "label": "outcome"},
            "train": {"rounds": 1},
        },
        grid={"aggregator": NAMES, "seed": [0]},
        table={"rows": ["aggregator"], "baseline": "=x"},
        figures={"a|b é": {"kind": "curves", "caption": "<b> *x* $_", "compare": "aggregator"}},
    )
    project.write(f"config/studies/{STUDY}.yaml", content)
    project.snakemake("all")
    project.snakemake("--report")
    return project


def test_in_file_names_and_commands(built):
    assert len(built.results()) == len(NAMES) and not list(built.folder.rglob("hit"))
    assert all(re.fullmatch(r"[A-Za-z0-9][\w-]*", run, re.ASCII) for run in built.results())
    assert (built.folder / f"figures/{STUDY}_a|b é.png").exists()


@pytest.mark.skipif(not HAS_LATEX, reason="needs pdflatex and pdftotext")
def test_in_latex(built, tmp_path):
    others = escaping.tex("数 ő ﬁ ξ -- [x] ~ ^ \\ #")
    (tmp_path / "t.tex").write_text(built.read(f"tables/{STUDY}.tex").replace("Aggregator", others))
    text = pdflatex(tmp_path / "t.tex")
    assert all(name in text for name in ("A&B 50%", "=x", "a|b", "*$(touch hit)", "[U+6570]", "--"))
    assert re.search("< ?b ?>", text)


def test_in_markdown(built):
    rows = [line for line in built.read(f"tables/{STUDY}.md").splitlines() if line.startswith("|")]
    cells = [re.split(r"(?<!\\)\|", row)[1:-1] for row in rows[2 : 2 + len(NAMES)]]
    assert [html.unescape(re.sub(r"\\(.)", r"\1", name.strip())) for name, _ in cells] == NAMES
    assert "<b>" not in "".join(rows)


@pytest.mark.parametrize("file", [f"tables/{STUDY}.csv", "results/results.csv"])
def test_in_csv(built, file):
    rows = list(csv.DictReader(io.StringIO(built.read(file))))
    assert {row["aggregator"] for row in rows} == {*NAMES, "'=x"} - {"=x"}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_in_the_report(built):
    for file in ("results/report/summary.html", f"results/report/tables/{STUDY}.html"):
        page = built.read(file)
        assert "<th>&lt;b&gt;</th>" in page and "A&amp;B 50%" in page and "<b>A&" not in page
    assert "<b> *x*" not in built.read("report.html")
