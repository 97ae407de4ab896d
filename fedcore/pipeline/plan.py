"""From the config to jobs: which runs exist, which are done, and which share a process."""

from __future__ import annotations

import dataclasses
import functools
import json
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fedcore.data.store import Store
from fedcore.errors import UserError, located, suggest
from fedcore.files import digest, read_yaml, reading_from, to_json, write_text
from fedcore.options import validate
from fedcore.pipeline import manifests, paths
from fedcore.pipeline.layout import OF_DATA
from fedcore.pipeline.ledgers import PlannedLedger, plan_ledger
from fedcore.pipeline.selection import Selection
from fedcore.pipeline.settings import Settings, load_preset, named_file, study_files, yaml_files
from fedcore.pipeline.states import state_of
from fedcore.pipeline.study import Expanded, expand
from fedcore.plugin_loader import load
from fedcore.reproduction.study import is_reproduction
from fedcore.spec import Spec, load_spec

_ENGINE = ("trainer", "state_mb", "tensorboard")


class Plan:
    @reading_from()
    def __init__(self, config: Mapping[str, Any], folder: Path, whole: bool = True) -> None:
        """`whole` is false inside a cluster job, which reads its one spec from disk instead."""
        if whole:
            read_yaml(folder / "config.yaml")  # Snakemake lets a repeated key pass
        with located(folder / "config.yaml"):
            self.settings = settings = validate(Settings, config)
            preset_file = named_file(folder / "presets", settings.preset, "preset")
            files = study_files(folder / "studies", settings.studies) if whole else {}
            load(settings.plugins if whole else None)
            if whole and settings.data_dir and not settings.data_dir.expanduser().is_dir():
                raise UserError(f"data_dir: there is no folder {settings.data_dir}; check the path")
        self.preset = load_preset(preset_file)
        if settings.runs_per_job:
            self.preset = dataclasses.replace(self.preset, runs_per_job=settings.runs_per_job)
        self.store = Store.open(paths.RESOURCES, settings.data_dir)
        self.engine = json.dumps({key: getattr(settings, key) for key in _ENGINE})
        self._selection = Selection.of(settings)
        self.studies: dict[str, Expanded] = {}
        self.ledgers: dict[str, PlannedLedger] = {}
        if whole:
            self._read_studies(files, yaml_files(folder / "presets"))
        self.figures = {
            f"{name}_{figure}": (name, figure)
            for name, each in self.studies.items()
            for figure in each.study.figures
        }
        self.runs_of = {name: each.runs for name, each in (self.studies | self.ledgers).items()}
        self.runs = {name: spec for runs in self.runs_of.values() for name, spec in runs.items()}
        self.searches = {s.search.name: s.search for s in self.runs.values() if s.tune}
        self._specs = self.searches | self.runs
        self.partitions = {spec.partition_name: spec for spec in self._specs.values()}
        read = {dataset for spec in self.runs.values() for dataset in spec.datasets}
        self.datasets = {each.key: each for whole in read for each in (whole, *whole.parts())}
        self._stamp = functools.cache(self.store.local_stamp)
        self.pending = {run for run in self.runs if not paths.result(run).exists()}
        self.batches = self._batches()
        self._manifests = {name: self._manifest(name) for name in self.runs_of}

    def _read_studies(self, files: dict[str, Path], presets: Collection[str]) -> None:
        """Every file's first mistake is reported at once."""
        settings, selection = self.settings, self._selection
        chosen = settings.preset, self.preset, settings.seeds, selection
        matches, mistakes = set[tuple[str, str]](), []
        for name, path in files.items():
            try:
                if is_reproduction(path):
                    self.ledgers[name] = ledger = plan_ledger(path, *chosen)
                    named, found = {"trains_under": ledger.study.file.trains_under}, ledger.matches
                else:
                    if (grid := expand(path, *chosen)).cells:
                        self.studies[name] = grid
                    named, found = {f"presets.{p}": p for p in grid.study.presets}, grid.matches
                matches |= found
                for key, preset in named.items():
                    if preset not in presets:
                        raise UserError(
                            f"{path}: {key}: unknown preset; {suggest(preset, presets)}"
                        )
            except UserError as error:
                mistakes.append(str(error))
        if mistakes:
            raise UserError("\nerror: ".join(mistakes))
        selection.require_used(matches)
        if selection.wanted and not (self.studies or any(e.runs for e in self.ledgers.values())):
            keys = ", ".join(f"{key}s" for key in selection.wanted)
            raise UserError(f"no run has all of {keys}; name fewer")

    @classmethod
    def or_exit(cls, config: Mapping[str, Any], folder: Path, whole: bool) -> Plan:
        try:
            return cls(config, folder, whole)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr)
            raise SystemExit(2) from None

    def write(self) -> None:
        """Put on disk what jobs read, so that a config edit cannot change a queued job."""
        for name, spec in self._specs.items():
            _write_if_changed(paths.spec(name), to_json(spec.to_dict()))
        for name, runs in self.batches.items():
            _write_if_changed(paths.batch(name), "\n".join(runs))
            paths.batch(name).with_suffix(".done").unlink(missing_ok=True)
        for study, manifest in self._manifests.items():
            # A manifest newer than the tables rebuilds them, even if no run is.
            if (
                manifests.as_built(study).get("digest") != manifest["digest"]
                or not self.manifest(study).exists()
                or not self.pending.isdisjoint(manifest["runs"])  # a result was deleted
            ):
                # Snakemake takes a file with the same content for the same file.
                write_text(self.manifest(study), to_json(manifest | {"planned": time.time()}))

    def manifest(self, study: str) -> Path:
        return paths.manifest(study, self._manifests[study]["digest"])

    def training_inputs(self, runs: list[str]) -> list[Path]:
        """A finished run needs nothing, so that touching or deleting data never retrains it."""
        waiting = [run for run in runs if not paths.result(run).exists()]
        specs = list(map(self._spec, waiting))
        searches = {paths.searched(spec.search.name) for spec in specs if spec.tune}
        return [*self._data_inputs(specs), *sorted(searches)]

    def search_inputs(self, search: str) -> list[Path]:
        return [] if paths.searched(search).exists() else self._data_inputs([self._spec(search)])

    def offline_inputs(self) -> list[Path]:
        """All that the pending runs need from outside."""
        return self._data_inputs([self.runs[run] for run in sorted(self.pending)])

    def _spec(self, run: str) -> Spec:
        return self._specs.get(run) or load_spec(paths.spec(run))

    def _data_inputs(self, specs: list[Spec]) -> list[Path]:
        others = (dataset for spec in specs for dataset in spec.datasets[1:])
        return sorted(
            {self.store.partition_path(spec.partition_name) for spec in specs}
            | {self.store.prepared_path(dataset.key) for dataset in others}
            | {paths.pretrained(spec.model.pretrained) for spec in specs if spec.model.pretrained}
        )

    def described(self, key: str) -> str:
        """A dataset with its options, as the data steps take it."""
        dataset = self.datasets[key]
        return json.dumps(dataset.to_dict() | {"plugins": dataset.origin and dataset.origin.entry})

    def preparing_inputs(self, key: str) -> list[Path]:
        parts = [self.store.prepared_path(part.key) for part in self.datasets[key].parts()]
        return parts or [paths.RESOURCES / "sources" / f"{key}.txt"]

    def figure_inputs(self, figure: str) -> list[Path]:
        """The data behind a figure that shows data, not results."""
        study, name = self.figures[figure]
        if self.studies[study].study.figures[name].kind not in OF_DATA:
            return []
        runs = (self.runs[run] for run in self._manifests[study]["runs"])
        return sorted({self.store.partition_path(spec.partition_name) for spec in runs})

    def batch_inputs(self, batch: str) -> list[Path]:
        return self.training_inputs(
            self.batches.get(batch) or paths.batch(batch).read_text().split()
        )

    def study_inputs(self, study: str) -> list[Path]:
        runs = self.runs_of[study]
        one_by_one = self.preset.runs_per_job == 1 and not self.settings.partial
        return [
            self.manifest(study),
            *(paths.result(run) for run in runs if one_by_one or run not in self.pending),
            *(
                paths.batch(b).with_suffix(".done")
                for b, of in self.batches.items()
                if of[0] in runs
            ),
        ]

    def built_inputs(self, study: str) -> list[Path]:
        """For a report's timings: the results behind the study's table that were jobs."""
        if self.preset.runs_per_job > 1:
            return []
        results = (paths.result(run) for run in manifests.as_built(study).get("runs", []))
        return [path for path in results if path.exists()]

    def _batches(self) -> dict[str, list[str]]:
        """Runs share a job only if the same studies need them, so a table trains only its own."""
        if self.preset.runs_per_job == 1 or self.settings.partial:
            return {}
        groups = defaultdict(list)
        for run in sorted(self.pending):
            groups[tuple(study for study, runs in self.runs_of.items() if run in runs)].append(run)
        batches = []
        for runs in groups.values():
            jobs = -(-len(runs) // self.preset.runs_per_job)
            batches += [runs[start::jobs] for start in range(jobs)]
        return {digest(runs): runs for runs in batches}

    def _manifest(self, name: str) -> manifests.Manifest:
        runs, partial = self.runs_of[name], self.settings.partial
        datasets = {dataset for spec in runs.values() for dataset in spec.datasets}
        own = (
            {"file": str(self.ledgers[name].study.path)}
            if name in self.ledgers
            else manifests.of_grid(self.studies[name])
        )
        return manifests.sealed(
            {
                "study": name,
                **own,
                "preset": self.settings.preset,
                "preset_description": self.preset.description,
                "narrowed": self._selection.in_words(),
                "runs": [run for run in runs if not (partial and run in self.pending)],
                "failed": [r for r in runs if partial and state_of(self.runs[r])[0] == "failed"],
                "copies": sorted(self._stamp(dataset) or "" for dataset in datasets),
            }
        )


def _write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_bytes() != text.encode():
        write_text(path, text)
