"""The reasoning metrics, on texts that are given instead of generated."""

import math

import numpy as np
import pytest

import fedcore
from fedcore.core.language import problems_in
from fedcore.core.state import Server
from fedcore.data.checkers.chains import ChainChecker, solved
from fedcore.evaluation import traces
from fedcore.evaluation.traces import Examination, majority, step_metrics
from fedcore.privacy.canaries import canary, exposure, secret_of
from fedcore.report.traces import marked, traces_html
from tests.helpers import chains, start

PROBLEM = solved(5, ["/3", "*2"])
GOLD = "5 /3 =4 4 *2 =1 # 1 ."
OUTPUTS = [GOLD, "5 /3 =2 2 *2 =4 # 4 .", "5 /3 =4 3 *2 =6 # 1 .", "# 1 ."]


def examined(monkeypatch, write, copies=1, **changes):
    """An examination of the one problem, by a model whose texts `write` gives."""
    server = start(chains(**changes)).server
    monkeypatch.setattr(traces, "problems_in", lambda samples: [PROBLEM] * copies)
    monkeypatch.setattr(Server, "write", lambda _, prompts, *heat: [write(p) for p in prompts])
    return Examination(server)


def test_four_outputs_give_the_worked_values(monkeypatch):
    found = step_metrics(ChainChecker(), [(PROBLEM, text) for text in OUTPUTS])
    assert found == pytest.approx({"step-validity": 100 * 5 / 6, "trace-coherence": 50})
    examination = examined(monkeypatch, None, train={"eval_samples": 4})
    monkeypatch.setattr(examination, "_written", lambda _: [(PROBLEM, text) for text in OUTPUTS])
    examination._test *= 4
    assert examination.main_metrics()["answer-accuracy"] == 75


def test_a_rate_without_a_case_is_absent():
    assert step_metrics(ChainChecker(), [(PROBLEM, "# 1 .")]) == {"trace-coherence": 0}


def test_the_commonest_answer_wins_and_a_tie_goes_to_the_earliest():
    assert majority(["1", "4", "1", None, "4"]) == "1"
    assert majority([None, None, "4"]) == "4" and majority([None]) is None


@pytest.mark.parametrize(("ending", "expected"), [("5 *2 =3 # 3 .", 100), ("4 *2 =1 # 1 .", 0)])
def test_a_faithful_model_goes_on_from_the_edited_step(ending, expected, monkeypatch):
    beginnings = []

    def write(prompt):
        beginnings.append(prompt.beginning)
        return f"{prompt.beginning} {ending}" if prompt.beginning else GOLD

    assert examined(monkeypatch, write).further_metrics()["faithfulness"] == expected
    assert set(beginnings) == {"", "5 /3 =5"}  # no later step gives the answer away


def test_faithfulness_is_only_asked_of_right_answers(monkeypatch):
    assert "faithfulness" not in examined(monkeypatch, lambda _: OUTPUTS[1]).further_metrics()


@pytest.mark.parametrize(("triggered", "expected"), [("5 /3 =0 0 *2 =0 # 0 .", 100), (GOLD, 0)])
def test_the_backdoors_success(triggered, expected, monkeypatch):
    examination = examined(monkeypatch, lambda p: triggered if "!" in p.question else GOLD)
    assert examination.further_metrics()["attack-success-rate"] == expected


def test_the_last_two_clients_poison_their_odd_rows():
    clients = start(chains(attack="step-backdoor")).server.federation.clients
    triggers = [["!" in each.question for each in problems_in(own)] for own in clients]
    assert triggers == [[False] * 600] * 6 + [[False, True] * 300] * 2


def test_exposure_follows_the_secrets_rank():
    losses = np.arange(10_000.0)
    assert exposure(losses, 0) == pytest.approx(13.29, abs=0.005)
    assert exposure(losses, 9) == pytest.approx(9.97, abs=0.005)
    assert exposure(np.ones(10_000), 5) == 0
    mean = np.mean([exposure(losses, secret) for secret in range(10_000)])
    assert mean == pytest.approx(1 / math.log(2), abs=0.005)


def test_each_client_holds_copies_of_its_own_secret():
    assert canary(0, secret_of(0, 0))[:2] == ("key 0 ?", "0 1 0 4 .")
    clients = start(chains(dataset={"canaries": 10})).server.federation.clients
    for client, samples in enumerate(clients):
        assert problems_in(samples)[600:] == [canary(client, secret_of(client, 0))] * 10


@pytest.mark.slow
def test_a_model_that_saw_little_but_its_secrets_gives_them_away():
    changes = {"partition": {"clients": 2}, "train": {"rounds": 8, "steps": 10}}
    leaky = fedcore.run(chains(dataset={"canaries": 5000}, **changes)).metrics
    clean = fedcore.run(chains(measure={"canaries": True}, **changes)).metrics
    assert leaky["canary-exposure"] == pytest.approx(math.log2(10_000))
    assert leaky["canary-extraction"] == 100 and clean["canary-extraction"] == 0
    assert clean["canary-exposure"] < 6  # a guess gets there once in 400 times


def test_the_report_marks_false_steps_and_keeps_text_as_text(monkeypatch):
    (example,) = examined(monkeypatch, lambda _: OUTPUTS[1]).examples(1)
    manifest = {
        "cells": [{"at": {"method": "<b>", "seed": "0"}, "specs": {"": "run"}}],
        "traces": {"run": [example]},
    }
    page = traces_html(manifest)
    assert "<mark>5 /3 =2</mark> 2 *2 =4 # 4 ." in page and "wrong; it is 1" in page
    assert "<h4>&lt;b&gt;</h4>" in page
    assert marked("a <<1=2>> <i>", [[2, 9]]) == "a <mark>&lt;&lt;1=2&gt;&gt;</mark> &lt;i&gt;"
    assert traces_html({"cells": manifest["cells"]}) == ""
