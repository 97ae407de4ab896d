"""A search for a run's settings: a grid's points in turn, pruned by Hyperband.

It reads validation scores only. Its file holds every report, so a search that is started again
replays them and goes on as if it had never stopped.
"""

import json
import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.core.task import Metric
from fedcore.runs.resolve import resolve
from fedcore.runs.search_space import Settings, candidates, in_words, with_settings
from fedcore.simulation.checkpoint import claimed
from fedcore.util.errors import UserError, needing_extra
from fedcore.util.files import to_json, write_text
from fedcore.util.progress import OnRound

FORMAT = 1
FILE_NAME = "search.json"
FIRST_CUT = 5  # reports

Train = Callable[[Spec, Path, OnRound], Result]


class _PrunedError(Exception):
    pass


def tuned(spec: Spec, folder: Path, train: Train) -> Spec:
    """Return the spec with the winner's settings. It keeps its name, which covers the search."""
    record = _read(folder / FILE_NAME, spec.search)
    if "winner" not in record:
        with claimed(folder):
            record = _search(spec.search, folder, train)
    winner, count = record["winner"], len(record["trials"])
    note = (
        f"All {count} trials of the search diverged, so these are the default settings."
        if winner is None
        else f"Best of {count} trials: {in_words(winner) or 'nothing was left to search'}."
    )
    return replace(resolve(with_settings(spec.to_dict(), winner or {})), alias=spec.name, note=note)


def _search(spec: Spec, folder: Path, train: Train) -> dict[str, Any]:
    assert spec.tune
    record = _read(folder / FILE_NAME, spec)
    study = _study(spec)

    def save() -> None:
        write_text(folder / FILE_NAME, to_json(record))

    for number, settings in enumerate(candidates(spec.tune)):
        if number == len(record["trials"]):
            record["trials"].append({"settings": settings, "reports": []})
        place = folder / f"trial-{number}"
        _run_trial(study, spec, settings, record["trials"][number], place, train, save)
        save()
        shutil.rmtree(place, ignore_errors=True)
    complete = (each for each in record["trials"] if each["state"] == "completed")
    best = max(complete, key=lambda each: each["score"], default=None)
    record["winner"] = best["settings"] if best else None
    save()
    return record


def _run_trial(
    study: Any,
    spec: Spec,
    settings: Settings,
    entry: dict[str, Any],
    place: Path,
    train: Train,
    save: Callable[[], None],
) -> None:
    """Run one trial, or replay its stored reports, and note its outcome in `entry`."""
    from optuna.trial import TrialState

    trial, reports = study.ask(), entry["reports"]
    metric, sign = "validation-loss", -1  # the study maximises
    if "accuracy" in spec.task.metrics:
        metric, sign = "validation-accuracy", 1
    if name := spec.train.stop_on:
        metric, sign = f"validation-{name}", 1 if Metric.parse(name).better == "higher" else -1

    def report(step: int, score: float) -> None:
        trial.report(score, step)
        if trial.should_prune():
            entry["state"] = "pruned"
            raise _PrunedError

    def on_round(row: dict[str, float]) -> None:
        if metric in row and not (reports and row["round"] <= reports[-1][0]):
            reports.append([row["round"], sign * row[metric]])
            save()
            report(len(reports), reports[-1][1])

    with suppress(_PrunedError):
        for step, (_, score) in enumerate(reports, 1):
            report(step, score)
        if "state" not in entry:
            result = train(resolve(with_settings(spec.to_dict(), settings)), place, on_round)
            entry["state"] = result.status
            if result.status == "completed":
                entry["score"] = sign * result.metrics[metric]
    if entry["state"] == "completed":
        study.tell(trial, entry["score"])
    else:
        entry["score"] = None
        state = TrialState.PRUNED if entry["state"] == "pruned" else TrialState.FAIL
        study.tell(trial, state=state)


def _study(spec: Spec) -> Any:
    with needing_extra("tune"):
        import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    reports = math.ceil(spec.train.rounds / (spec.train.eval_every or 1))
    pruner = optuna.pruners.HyperbandPruner(FIRST_CUT, max(FIRST_CUT, reports))
    # The name decides each trial's bracket, so every method gets the same brackets.
    return optuna.create_study(study_name="fedcore", direction="maximize", pruner=pruner)


def _read(path: Path, spec: Spec) -> dict[str, Any]:
    if not path.exists():
        return {"format": FORMAT, "search": spec.name, "trials": []}
    try:
        record = json.loads(path.read_bytes())
        version, name = record["format"], record["search"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path}: the file is damaged; delete it to search again") from None
    if version > FORMAT:
        raise UserError(f"{path}: format {version} is from a newer fedcore; upgrade fedcore")
    if name != spec.name:
        raise UserError(f"{path}: the file holds another search ({name}); choose another folder")
    return record
