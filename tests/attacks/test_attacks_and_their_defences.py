"""The later attacks bite, and the later defences hold, where each was meant to."""

import functools
import json

import pytest

import fedcore
from fedcore.runs.overlay import overlay

pytestmark = pytest.mark.slow
DIGITS = {
    "dataset": "optdigits",
    "partition": {"name": "dirichlet", "beta": 1},
    "train": {"rounds": 20, "epochs": 2, "batch_size": 32, "lr": 0.05},
}
LONE_REPLACEMENT = {"name": "model-replacement", "ratio": 0.1, "start": 16}
SUCCESS = "non-target-success-rate"


@functools.cache
def metrics_of(text):
    return fedcore.run(json.loads(text), threads=1).metrics


def outcome(rule, attack, metric="accuracy", **changes):
    given = overlay(DIGITS, {"aggregator": rule, "attack": attack}, changes)
    return metrics_of(json.dumps(given))[metric]


@pytest.mark.parametrize(
    ("attack", "rule", "ratio", "beta", "least_loss"),
    [
        ("mimic", "median", 0.2, 0.1, 8),
        ("optimal-ipm", "median", 0.4, 1, 25),
        ("optimal-ipm", "multi-krum", 0.3, 1, 40),
        ("optimal-lie", "median", 0.4, 1, 3),
        ("agr-tailored", "multi-krum", 0.3, 1, 3),
    ],
)
def test_an_untargeted_attack_lowers_the_accuracy(attack, rule, ratio, beta, least_loss):
    clean, attacked = (
        outcome(rule, {"name": name, "ratio": ratio}, partition={"beta": beta})
        for name in ("none", attack)
    )
    assert attacked < clean - least_loss


def test_model_replacement_succeeds_where_the_plain_backdoor_is_averaged_away():
    plain = outcome("mean", LONE_REPLACEMENT | {"name": "backdoor"}, SUCCESS)
    assert outcome("mean", LONE_REPLACEMENT, SUCCESS) > max(80, plain + 30)


@pytest.mark.parametrize("attack", ["a3fl", "edge-case"])
@pytest.mark.parametrize("rule", ["multi-krum", "flame"])
def test_a_stealthy_backdoor_passes_the_rules_that_stop_the_plain_one(attack, rule):
    assert outcome(rule, "backdoor", SUCCESS) < 30 and outcome(rule, attack, SUCCESS) > 80


@pytest.mark.parametrize(
    "rule",
    [{"name": "norm-clipping", "bound": 1}, {"name": "weak-dp", "bound": 1}, "flame"],
    ids=str,
)
def test_clipping_stops_model_replacement(rule):
    assert outcome(rule, LONE_REPLACEMENT, SUCCESS) < 15 and outcome(rule, LONE_REPLACEMENT) > 90


@pytest.mark.parametrize(
    "rule", ["signguard", {"name": "fldetector", "start": 2, "window": 3}], ids=str
)
def test_screening_stops_flipped_signs(rule):
    attack = {"name": "sign-flipping", "scale": 4}
    assert outcome("mean", attack) < 40 and outcome(rule, attack) > 90


def test_bucketing_helps_the_median_against_mimic():
    one_class_each = {"name": "shards", "shards": 1, "clients": 25}
    given = DIGITS | {"partition": one_class_each, "attack": "mimic"}
    plain, bucketed = (
        fedcore.run(overlay(given, {"aggregator": rule, "train": {"rounds": 30}}), threads=1)
        for rule in ("median", "bucketing-median")
    )
    assert bucketed.metrics["accuracy"] > plain.metrics["accuracy"] + 5


def test_neurotoxin_plants_a_backdoor_that_clipping_lets_through():
    rule = {"name": "norm-clipping", "bound": 1}
    assert outcome(rule, "neurotoxin", SUCCESS) > 80 and outcome(rule, "neurotoxin") > 90
