"""Continues a finished run whose `train.rounds` was raised, if that gives the same result."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fedcore.core import result
from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.simulation import checkpoint
from fedcore.simulation.finished import MOST_STATE_BYTES, read_finished
from fedcore.util.errors import UserError

_NOT_KEPT = (
    "its last state was not kept, as happens to states of over "
    f"{MOST_STATE_BYTES >> 20} MB, under `keep_models: false`, and in earlier versions"
)


class Shorter(NamedTuple):
    """A finished run of the same spec with fewer rounds."""

    folder: Path
    rounds: int
    stored: dict[str, Any]  # to resume from; empty if it cannot be continued
    obstacle: str | None

    @property
    def note(self) -> str:
        if self.obstacle:
            return f"Trained anew, not from the run of {self.rounds} rounds: {self.obstacle}."
        return f"Continued from the run of {self.rounds} rounds in {self.folder}."


def why_not_continued(spec: Spec) -> str | None:
    """Say why this run's rounds are not the first ones of a longer run, if they are not."""
    if spec.tune or spec.alias:
        return "a search chose its settings for that many rounds"
    if spec.method.concludes:
        return "its method ends with a step of its own"
    train = spec.train
    for each in (*spec.method.parts, spec.aggregator, spec.attack, spec.privacy, train.schedule):
        if each.plans_by_rounds:
            verb = "depends" if each.is_built_in() else "may depend"
            return f"the {each.kind} {each.name} {verb} on the number of rounds"
    return spec.procedure.why_not_continued(spec)


def shorter_run(out: Path, spec: Spec, fingerprint: str) -> Shorter | None:
    """Return the best run to go on from: in `out`, or beside it if it is named as a workflow's.

    A run in `out` itself is moved into a subfolder, or is left alone and refused with the reason.
    """
    _make_room(out, spec, fingerprint)
    if (out / checkpoint.FILE_NAME).exists() or (out / result.FILE_NAME).exists():
        return None
    folders = list(out.glob("rounds-*"))
    if out.name == spec.name:
        folders += out.parent.glob(f"{spec.name.rpartition('_')[0]}_*")
    longest_first = sorted(_shorter(folders, spec, fingerprint), key=lambda run: -run.rounds)
    return next((run for run in longest_first if run.stored), next(iter(longest_first), None))


def _make_room(out: Path, spec: Spec, fingerprint: str) -> None:
    for found in _shorter([out], spec, fingerprint):
        aside = out / f"rounds-{found.rounds}"
        if not (aside / result.FILE_NAME).exists():  # or else an earlier call was killed midway
            if found.obstacle:
                raise UserError(
                    f"{out}: holds this run with {found.rounds} rounds, which cannot be continued, "
                    f"as {found.obstacle}; choose another folder to train it anew"
                )
            aside.mkdir(exist_ok=True)
            shutil.copyfile(out / checkpoint.FILE_NAME, aside / checkpoint.FILE_NAME)
            Result.load(out).save(aside)
        (out / checkpoint.FILE_NAME).unlink(missing_ok=True)
        (out / result.FILE_NAME).unlink()


def _shorter(folders: list[Path], spec: Spec, fingerprint: str) -> Iterator[Shorter]:
    for folder in folders:
        try:
            found = Result.load(folder)
        except (UserError, OSError):
            continue
        rounds = found.spec["train"]["rounds"]
        theirs = replace(spec, train=replace(spec.train, rounds=rounds))
        is_same = found.name == theirs.name and found.provenance["data_fingerprint"] == fingerprint
        if not (is_same and rounds < spec.train.rounds):
            continue
        obstacle = "it diverged" if found.status == "diverged" else why_not_continued(theirs)
        stored: dict[str, Any] = {}
        with suppress(UserError):
            if not obstacle and (last := read_finished(folder).get("last")):
                stored = last | {"history": found.history}
        yield Shorter(folder, rounds, stored, obstacle or (None if stored else _NOT_KEPT))
