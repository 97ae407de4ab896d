"""What an author sets in a study, rows for clients, findings, and what a figure's axes show."""

import io

import pandas as pd
import pytest

import fedcore
from fedcore import UserError
from fedcore.report import findings, html_page, render
from fedcore.report.collected import Collected
from fedcore.report.figures import draw, drawn
from fedcore.report.latex import latex
from fedcore.report.styles import _ORDER, styles_of
from fedcore.report.table_builder import build_table
from fedcore.studies import paths
from fedcore.studies.plan import Plan
from fedcore.studies.progress import Progress
from fedcore.studies.states import round_in
from tests.paper import compiled_article
from tests.project import HAS_LATEX, ROOT, Project, study, written_manifest
from tests.report.test_tables import collect_one

ACCURACY = {"fedavg": 80.123, "fedprox": 90.5, "scaffold": 70}
needs_latex = pytest.mark.skipif(not HAS_LATEX, reason="needs pdflatex and pdftotext")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def collected(folder, figures=None, **layout):
    file = study(ACCURACY, caption="It is short. It goes on.", track="adaptation")
    file |= {"table": {"rows": ["method"]} | layout, "figures": figures or {}}
    return collect_one(
        folder, file, lambda spec: {"accuracy": ACCURACY[spec.method.name]}, [{"accuracy": 1}]
    )


def test_the_caption_is_short_and_names_the_data_and_the_rest_goes_below(tmp_path):
    above, below = latex(build_table(collected(tmp_path))).split(r"\bottomrule")
    assert r"\caption{Small, on optdigits. It is short.}\label{tab:a}" in above
    assert "It goes on. Accuracy: test accuracy" in below and "Preset demo" in below
    assert "embedded" not in below and "resizebox" not in above


@needs_latex
def test_a_study_sets_names_order_decimals_width_and_its_own_method(tmp_path):
    own = collected(
        tmp_path,
        {"f": {"kind": "curves", "caption": r"At $\mu$.", "compare": "method", "width": "page"}},
        names={"FedProx": r"$\mu_0$-Prox & 5\$", "accuracy": "Top_1"},
        maths=True,
        order=["scaffold", "fedprox"],
        highlight="fedprox",
        decimals=1,
        caption="Ours is $x^2$ better.",
        label="tab:main",
        width="page",
    )
    table = build_table(own)
    tex = latex(table)
    assert r"\begin{table*}" in tex and r"\caption{Ours is $x^2$ better.}\label{tab:main}" in tex
    assert r"\fi \textbf{$\mu_0$-Prox \& 5\$} & \textbf{90.5} \\" in tex
    assert tex.index("SCAFFOLD &") < tex.index("Prox") < tex.index(r"FedAvg & \underline{80.1}")
    assert r"| **$\mu_0$-Prox &amp; 5\$** |" in render.markdown(table)
    assert r"Top\_1" in render.markdown(table) and "fedprox,accuracy,90.5" in render.csv(table)
    assert r"At $\mu$." in draw(own, "f", [tmp_path / "figures/f.pdf", tmp_path / "figures/f.tex"])
    assert r"\begin{figure*}" in (tmp_path / "figures/f.tex").read_text()
    (tmp_path / "t.tex").write_text(tex.replace("_0", "").replace("^2", ""))  # scripts are smaller
    assert compiled_article(tmp_path, ["t.tex"]).exists()


def test_the_worst_rows_or_none_can_be_marked(tmp_path):
    tex = latex(build_table(collected(tmp_path / "a", bold="worst", decimals=1)))
    assert r"SCAFFOLD & \textbf{70.0}" in tex and r"FedAvg & \underline{80.1}" in tex
    assert "FedProx & 90.5" in tex and "The worst of a block is in bold" in tex
    tex = latex(build_table(collected(tmp_path / "b", bold="none")))
    assert "textbf" not in tex and "underline" not in tex


def test_a_caption_for_one_seed_speaks_of_no_bands(tmp_path):
    own = collected(tmp_path, {"f": {"kind": "curves", "caption": "Up.", "compare": "method"}})
    assert drawn(own, "f").caption == "Up. A line ends where its run diverged or stopped."


def test_the_setting_has_the_share_of_attackers(tmp_path):
    file = study(["fedavg"])
    file["grid"]["attack"] = ["none", {"name": "ipm", "ratio": 0.3}]
    file["table"] = {"rows": ["attack"]}
    own = collect_one(tmp_path, file, lambda spec: {"accuracy": 1}, [{"accuracy": 1}])
    assert ", 30 % attackers." in own.caption_ending([])


def test_without_maths_a_dollar_sign_is_text_and_best_sorts_the_rows(tmp_path):
    tex = latex(build_table(collected(tmp_path, names={"fedavg": r"$\input{x}$"}, order="best")))
    assert (
        tex.index("FedProx &")
        < tex.index(r"\$\textbackslash{}input\{x\}\$")
        < tex.index("SCAFFOLD &")
    )


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"highlight": "fedproxx"}, "table.highlight: the grid has no value 'fedproxx'; did you"),
        ({"width": "wide"}, "table.width: should be auto, column, page, or a length"),
        ({"label": "a}b"}, "table.label"),
        ({"decimals": {"acuracy": 1}}, "table.decimals: unknown name"),
        ({"maths": True, "caption": "5$"}, "leaves a dollar sign or a brace open"),
        ({"maths": True, "names": {"fedavg": r"$\input{x}$"}}, "is no maths"),
    ],
)
def test_a_mistake_in_the_layout_is_named(tmp_path, layout, message):
    with pytest.raises(UserError, match=message):
        collected(tmp_path, **layout)


@needs_latex
def test_a_table_too_wide_and_too_long_is_split_and_loses_no_cell(tmp_path):
    grid = {"train.lr": [k / 100 for k in range(1, 71)], "clients": list(range(2, 18)), "seed": [0]}
    file = study(grid=grid, table={"rows": ["train.lr"], "columns": ["clients"]})
    table = build_table(collect_one(tmp_path, file, lambda spec: {"accuracy": 12345.67}))
    (tmp_path / "t.tex").write_text(latex(table))
    assert latex(table).count("12345.67") == 70 * 16 and "continued" in latex(table)
    assert compiled_article(tmp_path, ["t.tex"]).exists()


def test_findings_and_the_overview_follow_the_table(tmp_path):
    own = collected(tmp_path)
    table = build_table(own)
    assert (
        findings.finding(table)
        == "Accuracy is best for FedProx (90.50), and worst for SCAFFOLD (70.00)."
    )
    standings = findings.overview([(own.manifest, table)]).xs("adaptation", level="track")
    assert standings["mean"].to_dict() == {"FedAvg": 50, "FedProx": 100, "SCAFFOLD": 0}


def trained(folder, file):
    config = Project(folder, {"a": file}).folder / "config"
    plan = Plan({}, config)
    for name, spec in plan.runs.items():
        fedcore.run(spec.to_dict(), paths.result(name).parent)
    plan.write()
    Collected.gather(written_manifest(plan, "a"), plan.store).save()
    return Collected.load("a"), [fedcore.Result.load(paths.result(run).parent) for run in plan.runs]


def test_a_row_for_each_client_under_its_name_and_one_class_has_no_auroc(tmp_path):
    rows = pd.read_csv(ROOT / "examples/visits.csv", keep_default_na=False, dtype=str)
    rows.loc[rows["hospital"] == "North", "outcome"] = "home"
    rows.replace("St Mary", "</script>&").to_csv(tmp_path / "v.csv", index=False)
    dataset = {
        "name": "table",
        "path": str(tmp_path / "v.csv"),
        "label": "outcome",
        "client": "hospital",
    }
    base = {"protocol": "pfl", "dataset": dataset, "train": {"rounds": 2, "unseen": 0}}
    layout = {"rows": ["client"], "columns": ["method"], "metrics": ["auroc"]}
    bars = {
        "kind": "bars",
        "caption": "C.",
        "metric": "auroc",
        "compare": "client",
        "across": "method",
    }
    own, (alone, shared) = trained(
        tmp_path, study(["isolated", "fedavg"], base=base, table=layout, figures={"f": bars})
    )
    table = build_table(own)
    cells = pd.read_csv(
        io.StringIO(render.csv(table)), keep_default_na=False, dtype={"client": str}
    )
    means = cells.set_index(["method", "client"])["mean"]
    assert (
        float(means["isolated", "007"])
        == alone.per_client["auroc"][alone.client_names.index("007")]
    )
    assert float(means["fedavg", "all"]) == pytest.approx(shared.metrics["auroc"])
    assert (
        "Left out: North, Orléans. No AUROC: the test samples have one class only."
        in render.markdown(table)
    )
    assert html_page.html(table, own.manifest).count("</script>") == 2
    (panel,) = drawn(own, "f").figure.axes
    assert [tick.get_text() for tick in panel.get_xticklabels()][:3] == ["007", "7", "</script>&"]
    assert panel.patches[0].get_height() == pytest.approx(float(means["isolated", "007"]))


def test_the_contribution_figure_shows_the_results_own_values(tmp_path):
    file = study(["fedavg"], figures={"f": {"kind": "clients", "caption": "C."}})
    own, (result,) = trained(tmp_path, file)
    left, right = drawn(own, "f").figure.axes
    assert [bar.get_height() for bar in left.patches] == pytest.approx(
        result.per_client["leave-one-out"]
    )
    assert sum(right.lines[0].get_ydata()) == pytest.approx(100)


def test_a_trend_runs_along_any_numeric_axis(tmp_path):
    trend = {"kind": "trend", "caption": "C.", "compare": "method", "against": "train.lr"}
    grid = {"method": ["fedavg"], "train.lr": [0.5, 0.01, 0.1], "seed": [0]}
    file = study(grid=grid, table={"rows": ["train.lr"]}, figures={"f": trend})
    own = collect_one(tmp_path, file, lambda spec: {"accuracy": 100 * spec.train.lr})
    figure = drawn(own, "f").figure
    (panel,) = figure.axes
    assert panel.lines[0].get_xydata().tolist() == [[0.01, 1], [0.1, 10], [0.5, 50]]
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("Learning rate", "Accuracy (%)")
    assert not figure.get_suptitle() and figure.get_figwidth() == pytest.approx(3.17, abs=0.01)


def test_a_method_keeps_its_style_and_no_two_share_one():
    def styles(names):
        return styles_of("method", dict(zip(names, names, strict=True)))

    every = styles([*_ORDER["method"], "mine", "fedprox (mu=1)"])
    few = styles(["mine", "ditto", "fedavg"])
    assert all(few[name] == every[name] for name in few)
    looks = {(each["color"], each["marker"], each["markerfacecolor"]) for each in every.values()}
    assert len(looks) == len(every)
    assert styles_of("training", {"FedAvg": "FedAvg"})["FedAvg"] == every["fedavg"]


def test_the_time_left_goes_by_the_runs_costs_and_a_log_tells_the_round(tmp_path):
    progress = Progress(None, {"short": 1, "long": 9})
    progress.note_done({"short"})
    assert progress.line(20) == "1 of 2 runs done, and about 3 min left."
    (tmp_path / "log").write_text("a: round 1/50, accuracy 9.00\na: round 17/50, accuracy 80.00\n")
    assert round_in(tmp_path / "log") == "  round 17 of 50"
