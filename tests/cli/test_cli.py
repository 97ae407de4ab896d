import json
import os
import pty
import select
import subprocess
import sys

import pytest
import yaml

import fedcore
from fedcore.cli import commands, main
from tests.helpers import command, small


@pytest.fixture
def spec_file(tmp_path):
    path = tmp_path / "my run.yaml"
    path.write_text(yaml.safe_dump(small(method="fedprox")))
    return path


def test_run_writes_the_documented_result(spec_file, tmp_path):
    done = command("run", spec_file, "--out", tmp_path / "a b", "--threads", 1, "--device", "cpu")
    assert done.returncode == 0, done.stderr
    stored = json.loads((tmp_path / "a b/result.json").read_text())
    assert (stored["format"], stored["status"]) == (1, "completed")
    assert stored["spec"]["method"] == {"name": "fedprox", "mu": 0.01}
    assert {"round", "seconds", "dropped", "accuracy"} <= set(stored["history"][0])
    assert sum(stored["client_sizes"]) == 1442
    assert {"versions", "git_commit", "device", "data_fingerprint"} <= set(stored["provenance"])
    assert stored["weights_sha256"] == fedcore.run(stored["spec"], device="cpu").weights_sha256

    row = fedcore.load_results(tmp_path).query("metric == 'accuracy'").squeeze()
    assert (row["dataset"], row["method"], row["beta"]) == ("optdigits", "fedprox", 0.5)
    assert row["value"] == stored["metrics"]["accuracy"]


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(spec_file, tmp_path):
    screen, terminal = pty.openpty()
    line = [sys.executable, "-m", "fedcore", "run", spec_file, "--out", tmp_path / "out"]
    subprocess.run(line, stderr=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"})
    shown = ""
    while select.select([screen], [], [], 0.2)[0]:  # a terminal hands over 4 kB at a time
        shown += os.read(screen, 4096).decode(errors="replace")
    os.close(screen), os.close(terminal)
    assert "━" in shown and "3/3" in shown


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("dataset: mnst", [], "run.yaml: dataset: unknown name 'mnst'; did you mean 'mnist'?"),
        (None, [], "run.yaml: No such file"),
        ("dataset: optdigits", ["--device", "cuda:99"], "'cuda:99' is not available"),
        ("dataset: usps", [], "could not download usps"),
    ],
)
def test_a_mistake_exits_with_2_and_one_line(tmp_path, monkeypatch, capsys, text, flags, message):
    if text:
        (tmp_path / "run.yaml").write_text(text)
    line = ["fedcore", "run", "run.yaml", "--out", "out", "--cache", "cache", *flags]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", line)
    with pytest.raises(SystemExit) as ended:
        main()
    printed = capsys.readouterr().err
    assert ended.value.code == 2
    assert message in printed and len(printed.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_list_names_every_component():
    names = json.loads(command("list", "--json").stdout)
    assert {"optdigits", "mnist", "fashion-mnist", "usps", "cifar-10"} <= set(names["datasets"])
    assert {"fedavg", "fedprox", "scaffold"} <= set(names["methods"])
    assert {"mean", "median", "trimmed-mean", "multi-krum", "rfa"} <= set(names["aggregators"])
    assert {"pair-flipping", "symmetry-flipping", "random-noise", "min-sum"} <= set(
        names["attacks"]
    )
    assert {"classification", "regression"} <= set(names["tasks"])
    assert {"accuracy", "loss", "macro-f1"} <= set(names["metrics"])
    assert {"constant", "cosine", "exponential", "step"} <= set(names["schedules"])
    assert names["protocols"] == ["atr", "pfl", "reasoning"]
    assert "mu=0.01" in command("list").stdout


def test_check_finds_a_built_in_component_of_every_kind(monkeypatch, capsys):
    monkeypatch.setattr("fedcore.runs.check.examine", lambda component, store: [])
    with pytest.raises(SystemExit, match="0"):
        commands.check(["fedprox", "median", "regression", "macro-f1", "cosine", "pfl"])
    assert capsys.readouterr().out.splitlines() == [
        *("method fedprox", "aggregator median", "task regression"),
        *("metric macro-f1", "schedule cosine", "protocol pfl"),
    ]
