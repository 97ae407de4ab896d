"""What `fedcore plan` and `fedcore status` print."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from fedcore.core.spec import Spec
from fedcore.runs.runner import Runner
from fedcore.runs.search_space import candidates
from fedcore.studies import missing_data, paths
from fedcore.studies.budget import budget_lines
from fedcore.studies.downloads import Downloads
from fedcore.studies.estimates import prepared_mb
from fedcore.studies.plan import Plan
from fedcore.studies.progress import duration
from fedcore.studies.schedule import LARGE_TO_PREPARE_MB
from fedcore.studies.states import STATES, round_in, state_of
from fedcore.util.errors import UserError
from fedcore.util.files import parse_yaml_value, read_yaml, reading_from
from fedcore.util.notes import note_once


def status_lines(plan: Plan) -> Iterator[str]:
    """Yield each study's count of runs in each state, and the files that need a look."""
    found = {run: state_of(spec) for run, spec in plan.runs.items()}
    states = {run: state for run, (state, _) in found.items()}
    counts = {name: Counter(map(states.get, runs)) for name, runs in plan.runs_of.items()}
    counts["all"] = Counter(states.values())
    rows = ([name, *(own[state] for state in STATES)] for name, own in counts.items())
    yield from _aligned([["study", *STATES], *rows])
    for wanted in ("diverged", "running", "failed"):
        if files := dict.fromkeys(file for state, file in found.values() if state == wanted):
            yield f"\n{wanted}:"
            yield from (
                f"  {file}{round_in(file) if wanted == 'running' else ''}" for file in files
            )
    waiting = [plan.runs[run] for run in plan.pending]
    listings = [download.listing for download in Downloads(plan.store).of(waiting)]
    yield from missing_data.advice_lines(listings)


def plan_lines(plan: Plan, probe_seconds: float) -> Iterator[str]:
    """Yield each study's runs and time, the downloads, and the cost on a cluster."""
    pending = {run: spec for run, spec in plan.runs.items() if run in plan.pending}
    with reading_from():
        lacking = {run: plan.store.lacking(spec) for run, spec in pending.items()}
    # Decoding a large dataset only to time it would be too much for a login node.
    too_large = {
        dataset
        for dataset in plan.datasets.values()
        if prepared_mb(dataset) > LARGE_TO_PREPARE_MB
        and not plan.store.prepared_path(dataset.key).exists()
    }
    ready = [s for r, s in pending.items() if not lacking[r] and too_large.isdisjoint(s.datasets)]
    seconds = _estimates(ready, plan, probe_seconds)

    def row(name: str, runs: Iterable[str]) -> list[object]:
        own = list(runs)
        left = [run for run in own if run in pending]
        searches = {pending[run].search.name: run for run in left if pending[run].tune}
        total = sum(seconds.get(run, 0) for run in left) + sum(
            seconds.get(run, 0) * len(candidates(tune))
            for search, run in searches.items()
            if (tune := pending[run].tune) and not paths.searched(search).exists()
        )
        unknown = sum(run not in seconds for run in left)
        estimate = [duration(total)] if unknown < len(left) else []
        if unknown:
            estimate.append(f"{unknown} not probed")
        return [name, len(own), len(own) - len(left), len(left), " + ".join(estimate) or "-"]

    yield f"Preset {plan.settings.preset}: {plan.preset.description}.\n"
    rows = [row(name, runs) for name, runs in (plan.runs_of | {"all": plan.runs}).items()]
    yield from _aligned([["study", "runs", "done", "to do", "time"], *rows])
    needed = sorted({name for names in lacking.values() for name in names})
    yield f"\nTo download: {', '.join(needed) or 'nothing'}."
    for dataset in plan.datasets.values():
        if dataset.name in needed and dataset.advice:
            yield f"{dataset.name} must be fetched by hand. {dataset.advice}."
    if seconds:
        yield (
            "Times are for one job after another on this machine, without start-up, and as if no "
            "run stopped early."
        )
    if len(seconds) < len(pending):
        yield (
            "A run is probed only if its data is at hand and small or prepared, and as far as "
            "--probe-seconds reaches."
        )
    yield from budget_lines(plan)


def _estimates(specs: list[Spec], plan: Plan, budget: float) -> dict[str, float]:
    """Return the runs' seconds, from timing one run of each task and then of each method."""
    if not (specs and budget):
        return {}
    from fedcore.runs.probe import seconds_of

    def task(spec: Spec) -> object:
        return spec.protocol, spec.dataset, spec.model, spec.cohort_size, spec.train.batch_size

    def variant(spec: Spec) -> object:
        train = spec.train
        return task(spec), spec.method, spec.aggregator.full_name, train.epochs, train.steps

    def work(spec: Spec) -> float:
        return spec.train.rounds * (spec.train.steps or spec.train.epochs)

    # The plainest run stands for its task.
    plainest = sorted(specs, key=lambda s: (s.method.name != "fedavg", s.aggregator.name != "mean"))
    settings = plan.settings
    runner = Runner(plan.store, settings.device, settings.threads, settings.trainer)
    rates: dict[object, float] = {}
    end = time.monotonic() + budget
    for kind in (task, variant):
        for spec in plainest:
            if kind(spec) not in rates and time.monotonic() < end:
                try:
                    found = seconds_of(spec, runner)
                except Exception as error:  # its job will fail too, and log the details
                    note_once(f"{spec.name} fails: {type(error).__name__}: {error}")
                    continue
                rates[variant(spec)] = found / work(spec)
                rates.setdefault(task(spec), found / work(spec))
    known = (spec for spec in specs if task(spec) in rates)
    return {s.name: work(s) * rates.get(variant(s), rates[task(s)]) for s in known}


def _aligned(rows: list[list[object]]) -> Iterator[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for first, *cells in rows:
        numbers = (str(cell).rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join([str(first).ljust(widths[0]), *numbers])


def project_plan(overrides: list[str], configfile: Path | None) -> Plan:
    """Return the plan that Snakemake would make here with this `--configfile` and `--config`."""
    if not Path("config/config.yaml").exists():
        raise UserError("there is no config/config.yaml here; run this where you run snakemake")
    config = read_yaml(Path("config/config.yaml")) | (read_yaml(configfile) if configfile else {})
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise UserError(f"'{override}': expected key=value, such as preset=laptop")
        config[key] = parse_yaml_value(value)
    return Plan(config, Path("config"))
