"""The metrics that follow from a run's whole history."""

import pytest

import fedcore
from fedcore.core.state import Round
from fedcore.evaluation.over_rounds import counts_of, totals, warnings_about
from fedcore.runs.resolve import resolve
from tests.helpers import small, start


def history(name, values):
    moved = {"upload-bytes": 1, "download-bytes": 2}
    return [{"round": round, name: value, **moved} for round, value in enumerate(values, 1)]


@pytest.mark.parametrize(
    ("after", "lifespan", "is_alive"),
    [((90, 60, 40, 55, 20, 10), 4, False), ((50, 10), 0, False), ((90, 60), 2, True)],
)
def test_the_lifespan_runs_to_the_last_round_of_success(after, lifespan, is_alive):
    spec = resolve(small(attack={"name": "backdoor", "stop": 2}))
    rows = history("non-target-success-rate", (99, 99, *after))
    assert totals(rows, spec)["backdoor-lifespan"] == lifespan
    assert any("at least" in note for note in warnings_about(rows, spec)) == is_alive
    assert "backdoor-lifespan" not in totals(rows, resolve(small(attack="backdoor")))


def test_detection_rates_are_pooled_over_the_rounds():
    state = start(small(attack="ipm", aggregator="multi-krum"))
    rounds = (
        Round(state, {}, counted=set(range(10)) - out, rejected=out) for out in ({0, 8, 9}, {9})
    )
    found = totals([counts_of(each, state.server) for each in rounds], state.server.federation.spec)
    assert (found["true-positive-rate"], found["false-positive-rate"]) == (75, 6.25)


def test_only_a_rule_that_rejects_whole_updates_has_detection_rates():
    assert "true-positive-rate" not in fedcore.run(small(attack="ipm", aggregator="median")).metrics
    found = fedcore.run(small(attack="random-noise", aggregator="multi-krum")).metrics
    assert (found["true-positive-rate"], found["false-positive-rate"]) == (100, 37.5)


def test_a_target_counts_until_it_is_first_reached():
    rows = history("accuracy", (50, 72, 68, 75))
    reached, never = (totals(rows, resolve(small(measure={"target": t}))) for t in (70, 76))
    assert (reached["rounds-to-target"], reached["bytes-to-target"]) == (2, 6)
    assert not {"rounds-to-target", "bytes-to-target"} & set(never)


def test_a_run_resumed_from_rows_without_bytes_reports_no_partial_total():
    rows = [{"round": 1}, {"round": 2, "upload-bytes": 1, "download-bytes": 2}]
    assert totals(rows, resolve(small())) == {}
