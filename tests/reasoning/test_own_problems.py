"""A user's own problems, and a plugin's own checker."""

import csv
import io
import json
import re
from dataclasses import dataclass

import pytest

import fedcore
from fedcore import UserError
from fedcore.core.problems import problem_sets
from fedcore.data.store import Store
from fedcore.plugin import Checker, OwnProblems, Problem, TraceStep
from fedcore.runs.resolve import resolve
from tests.project import ROOT

ROWS = [
    {
        "question": f"Was ist {k} plus 1, grob geschätzt?",
        "trace": f"Start at {k}.\nAdd 1.",
        "answer": k + 1,
        "client": "ab"[k % 2],
    }
    for k in range(20)
]


def jsonl(rows=ROWS):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(rows=ROWS, separator=","):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def spec_of(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return resolve({"dataset": {"name": "problems", "path": folder / name, **options}})


def sets_of(spec):
    data = Store.open().prepare(spec.dataset)
    return problem_sets(data.train, data.test)


def test_each_client_gives_rows_to_the_test(tmp_path):
    spec = spec_of(tmp_path, "a.jsonl", jsonl())
    assert (spec.protocol, spec.model.name, spec.partition.clients) == ("reasoning", "causal-lm", 2)
    sets = sets_of(spec)
    # Each client has nine rows to spare. Of those 18, the 4th, the 9th and the 14th are drawn.
    assert sorted(int(each.answer) % 2 for each in sets["test"]) == [0, 1, 1]
    expected = {Problem(row["question"], row["trace"], str(row["answer"])) for row in ROWS}
    assert {*sets["train"], *sets["test"]} == expected and len(sets["train"]) == 17


MERGED = [
    {
        "question": r["question"],
        "answer": f"{r['trace']}\n#### {r['answer']}",
        "client": r["client"],
    }
    for r in ROWS
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.JSON", json.dumps([{k.upper(): v for k, v in row.items()} for row in ROWS])),
        ("a.jsonl", "\n" + jsonl().replace("\n", "\r\n\r\n")),
        ("a.jsonl", jsonl().encode("utf-16")),
        ("a.jsonl", jsonl([row | {"trace": row["trace"].splitlines()} for row in ROWS])),
        ("a.jsonl", jsonl(MERGED)),
        ("a.jsonl", jsonl().replace('"a"', '"A."', 1).replace("Was ist", "Was\xa0ist")),
        ("a.csv", table()),
        ("a.csv", ("My problems\n\n" + table(separator=";")).encode("cp1252")),
        ("a.tsv", re.sub("\r?\n", "\r\n", table(MERGED, "\t"))),
    ],
    ids=range(10),
)
def test_a_file_as_people_save_it_names_the_same_run(name, content, tmp_path):
    clean = spec_of(tmp_path, "clean.jsonl", jsonl())
    assert spec_of(tmp_path, name, content).name == clean.name


def test_the_options_that_change_a_run_change_its_name(tmp_path):
    options = [{}, {"traces": False}, {"canaries": 3}, {"answers": "number"}]
    assert len({spec_of(tmp_path, "a.jsonl", jsonl(), **each).name for each in options}) == 4


@pytest.mark.parametrize("spelling", ["1200", "1200.0", "1.2E+03", "$1,200", "1 200"])
def test_a_number_is_read_however_it_is_spelt(spelling, tmp_path):
    rows = [row | {"answer": spelling} for row in ROWS]
    spec = spec_of(tmp_path, "a.csv", table(rows), answers="number")
    assert {each.answer for each in sets_of(spec)["train"]} == {"1200"}


def with_row_3(**changes):
    return [*ROWS[:2], ROWS[2] | changes, *ROWS[3:]]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.jsonl", jsonl(with_row_3(answer=None)), {}, "line 3 has no 'answer'"),
        ("a.jsonl", jsonl(with_row_3(client=" ")), {}, "line 3 has no 'client'"),
        ("a.csv", table(with_row_3(question="")), {}, "line 6 has no 'question'"),
        ("a.json", json.dumps(with_row_3(answer="")), {}, "object 3 in line 1 has no 'answer'"),
        ("a.jsonl", jsonl(with_row_3(answer="a\nb")), {}, "line 3 has an answer of several lines"),
        ("a.jsonl", jsonl(with_row_3(answer="ten")), {"answers": "number"}, "line 3 .* 'ten'"),
        ("a.jsonl", jsonl(with_row_3(answer="#DIV/0!")), {"answers": "number"}, "line 3 .* number"),
        ("a.jsonl", jsonl(with_row_3(answer="2,5")), {"answers": "number"}, "line 3 .* number"),
        ("a.jsonl", jsonl(with_row_3(trace="x" * 10**5)), {}, "line 3 has over 50,000"),
        ("a.jsonl", jsonl().replace('"answer": 3,', '"answer": 3'), {}, "line 3 is not valid JSON"),
        ("a.jsonl", jsonl() + "7\n", {}, "line 21 is not an object"),
        ("a.jsonl", jsonl(), {"trace": "traces"}, "no field 'traces'; did you mean 'trace'"),
        ("a.jsonl", jsonl(ROWS[:2]), {}, "2 problems leave none to test on"),
        ("a.jsonl", "", {}, "holds no problem"),
    ],
    ids=range(14),
)
def test_a_bad_row_is_reported_with_its_line(name, content, options, message, tmp_path):
    with pytest.raises(UserError, match=f"{name}: .*{message}"):
        spec_of(tmp_path, name, content, **options)


def test_a_test_file_is_used_whole_and_repeated_questions_are_noted(tmp_path):
    new = {"question": "What is 1 less than 1?", "answer": 0}
    (tmp_path / "test.csv").write_text(table([new, {key: ROWS[0][key] for key in new}]))
    spec = spec_of(tmp_path, "a.jsonl", jsonl(), test=tmp_path / "test.csv")
    assert list(map(len, sets_of(spec).values())) == [20, 2]
    assert "Test questions that are also trained on: 1 of 2." in spec.caveats


def test_the_example_file_has_true_steps():
    given = {"name": "problems", "path": ROOT / "examples/problems.jsonl", "answers": "calculated"}
    spec = resolve({"dataset": given})
    steps = [spec.dataset.checker.steps(each, each.trace) for each in sets_of(spec)["train"]]
    assert {step.is_true for row in steps for step in row} == {True}


def test_a_plugins_checker_scores_its_dataset(tmp_path):
    class Echoes(Checker):
        def written(self, trace, answer):
            return f"{trace} #### {answer} ."

        def steps(self, problem, text):
            words = re.finditer(r"\S+", text.partition("#")[0])
            return [TraceStep(*word.span(), word[0] == problem.question) for word in words]

        def answer(self, text):
            return "".join(text.partition("####")[2].split()[:1]) or None

    @dataclass(frozen=True)
    class Echo(OwnProblems):
        name, checker, vocabulary = "echo", Echoes(), (".", "####", "a", "b")

    rows = [{"question": word, "trace": f"{word} b", "answer": word} for word in "ab" * 20]
    (tmp_path / "a.jsonl").write_text(jsonl(rows))
    dataset = {"name": "echo", "path": tmp_path / "a.jsonl", "test": tmp_path / "a.jsonl"}
    given = {"dataset": dataset, "model": "tiny-transformer", "partition": {"clients": 2}}
    metrics = fedcore.run(given | {"train": {"rounds": 4}}).metrics
    assert (metrics["answer-accuracy"], metrics["step-validity"]) == (100, 75)
    assert "trace-coherence" not in metrics and "faithfulness" not in metrics
