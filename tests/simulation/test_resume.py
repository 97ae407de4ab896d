import pytest

import fedcore
from fedcore import Result, UserError
from fedcore.core.aggregator import Aggregator
from fedcore.core.part import Part
from fedcore.data.store import Store
from fedcore.runs.execute import execute
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.simulation import checkpoint
from fedcore.util.files import atomic
from tests.helpers import METHODS, small, suited


class PowerCutError(Exception):
    pass


def interrupted(spec, out, after, **options):
    def cut(row):
        if row["round"] == after:
            raise PowerCutError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(PowerCutError):
        patch.setattr(checkpoint, "MIN_INTERVAL", 0)
        patch.setattr(checkpoint, "MAX_COST", float("inf"))
        execute(resolve(spec), out, Store.open(), on_round=cut, **options)


def timeless(result):
    clocks = dict.fromkeys(("seconds", "run-seconds", "mean-memory-mb", "peak-memory-mb"))
    rows = [row | clocks for row in (*result.history, result.metrics)]
    return result.weights_sha256, rows, result.per_client


def assert_resumes_exactly(spec, out, **options):
    interrupted(spec, out, after=2, **options)
    played = []
    resumed = execute(resolve(spec), out, Store.open(), on_round=played.append, **options)
    assert played[0]["round"] == 3
    assert timeless(resumed) == timeless(execute(resolve(spec), None, Store.open(), **options))


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_resumes_exactly(method, tmp_path):
    train = {"rounds": 6, "sample_rate": 0.7, "augment": True}
    train |= {"eval_every": 1} if Part.find(method).personal else {}
    assert_resumes_exactly(
        suited(method, attack={"name": "random-noise", "ratio": 0.34}, train=train), tmp_path
    )


@pytest.mark.parametrize("rule", sorted(Aggregator.registered()))
def test_every_rule_resumes_exactly(rule, tmp_path):
    train = {"rounds": 4, "sample_rate": 0.7}
    if rule == "fldetector":  # it needs every client, and should have begun to compare
        rule, train = {"name": rule, "start": 0, "window": 2}, {"rounds": 6}
    assert_resumes_exactly(small(aggregator=rule, attack="backdoor", train=train), tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        *({"attack": name} for name in ("mimic", "neurotoxin", {"name": "a3fl", "passes": 2})),
        {"attack": {"name": "backdoor", "start": 2, "stop": 3}, "compression": "top-k"},
        {"privacy": {"name": "dp-fedavg", "adaptive": True}, "train": {"sample_rate": 0.5}},
        {"privacy": "dp-sgd", "train": {"sample_rate": 0.5, "steps": 1, "batch_size": 4}},
    ],
    ids=str,
)
def test_what_attackers_privacy_and_compression_remember_resumes_exactly(changes, tmp_path):
    assert_resumes_exactly(overlay(small(train={"rounds": 4}), changes), tmp_path)


def test_a_finished_run_is_not_trained_again_and_restores_its_result(tmp_path):
    first, path = fedcore.run(small(), tmp_path), tmp_path / "result.json"
    written = path.stat().st_mtime_ns
    assert fedcore.run(small(), tmp_path) == first
    assert path.stat().st_mtime_ns == written
    for damage in (path.unlink, lambda: path.write_text('{"format": 1, "sp')):
        damage()
        fedcore.run(small(), tmp_path)
        assert Result.load(tmp_path) == first


@pytest.mark.parametrize("finished", [False, True])
def test_a_folder_with_another_run_is_left_alone(tmp_path, finished):
    fedcore.run(small(), tmp_path) if finished else interrupted(small(), tmp_path, after=1)
    before = {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}
    with pytest.raises(UserError, match="holds another run"):
        fedcore.run(small(seed=1), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before


@pytest.mark.parametrize("kept", [0, 10, 5000])
def test_a_truncated_checkpoint_is_reported(tmp_path, kept):
    interrupted(small(), tmp_path, after=1)
    path = tmp_path / "checkpoint.pt"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"checkpoint\.pt: the file is damaged"):
        fedcore.run(small(), tmp_path)


def test_two_trainers_cannot_share_a_folder(tmp_path):
    with checkpoint.claimed(tmp_path), pytest.raises(UserError, match="another process"):
        fedcore.run(small(), tmp_path)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(PowerCutError), atomic(path) as file:
        file.write(b"half of the n")
        raise PowerCutError
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
