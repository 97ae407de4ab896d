"""From the config to runs: which of them exist, and which are done."""

import functools
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.reproduction.replay import Replay
from fedcore.reproduction.study import is_reproduction
from fedcore.runs.plugins import load
from fedcore.runs.resolve import load_spec
from fedcore.studies import manifests, paths, slurm
from fedcore.studies.as_published import SUFFIX, as_published
from fedcore.studies.grid import Grid, expand
from fedcore.studies.ledgers import PlannedLedger, plan_ledger
from fedcore.studies.origins import origin_in_words
from fedcore.studies.project import require_current_workflow
from fedcore.studies.selection import Matches, Selection
from fedcore.studies.settings import Settings, load_preset, named_file, study_files, yaml_files
from fedcore.studies.states import state_of
from fedcore.util.errors import UserError, exit_with, located, suggest
from fedcore.util.files import digest, read_yaml, reading_from, to_json, write_text
from fedcore.util.options import validate

_ENGINE = ("trainer", "state_mb", "tensorboard", "keep_models")


class Plan:
    """The chosen studies under one preset, with the spec of every run and search in them."""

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
            slurm.check_settings(settings)
            if whole and settings.data_dir and not settings.data_dir.expanduser().is_dir():
                raise UserError(f"data_dir: there is no folder {settings.data_dir}; check the path")
        self.preset = load_preset(preset_file)
        self.store = Store.open(paths.RESOURCES, settings.data_dir)
        self.engine = json.dumps({key: getattr(settings, key) for key in _ENGINE})
        self._selection = Selection.of(settings)
        self.studies: dict[str, Grid] = {}
        self.ledgers: dict[str, PlannedLedger] = {}
        if whole:
            self._read_studies(files, yaml_files(folder / "presets"))
            if settings.replay:
                self._replay_studies(Replay(folder.parent / "replay"))
        self.figures = {
            f"{name}_{figure}": (name, figure)
            for name, each in self.studies.items()
            for figure in each.study.figures
        }
        self.runs_of = {name: each.runs for name, each in (self.studies | self.ledgers).items()}
        self.runs = {name: spec for runs in self.runs_of.values() for name, spec in runs.items()}
        self.searches = {s.search.name: s.search for s in self.runs.values() if s.tune}
        self.specs = self.searches | self.runs
        self.partitions = {spec.partition_name: spec for spec in self.specs.values()}
        read = {dataset for spec in self.runs.values() for dataset in spec.datasets}
        self.datasets = {each.key: each for whole in read for each in (whole, *whole.parts())}
        self._stamp = functools.cache(self.store.local_stamp)
        self.pending = {run for run in self.runs if not paths.result(run).exists()}

    def _read_studies(self, files: dict[str, Path], presets: Collection[str]) -> None:
        """Expand every study. The first mistake of each file is reported, all in one error."""
        settings, selection = self.settings, self._selection
        chosen = settings.preset, self.preset, settings.seeds, selection
        matches, mistakes = Matches(), []
        for name, path in files.items():
            try:
                if is_reproduction(path):
                    self.ledgers[name] = ledger = plan_ledger(path, *chosen, settings.replay)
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

    def _replay_studies(self, replay: Replay) -> None:
        """Replace the studies by their replays, whose names and so whose tables are different."""
        replayed = {name: as_published(grid, replay) for name, grid in self.studies.items()}
        self.studies = {name + SUFFIX: grid for name, grid in replayed.items() if grid}
        if not (self.studies or self.ledgers):
            raise UserError(
                f"replay: no variant in {replay.folder} applies to the chosen runs; "
                "choose others, or remove `replay`"
            )

    @classmethod
    def or_exit(
        cls, config: Mapping[str, Any], folder: Path, whole: bool, workflow_format: int = 1
    ) -> Self:
        """Return the plan for the Snakefile, or print the user's mistake and exit.

        The first released workflow passes no `workflow_format`, and is told to upgrade.
        """
        try:
            require_current_workflow(workflow_format, folder.parent)
            return cls(config, folder, whole)
        except UserError as error:
            exit_with(error)

    def write(self) -> None:
        """Put the specs on disk, so that an edit to a study cannot change a queued job."""
        for name, spec in self.specs.items():
            path, text = paths.spec(name), to_json(spec.to_dict())
            if not path.exists() or path.read_bytes() != text.encode():
                write_text(path, text)

    def spec(self, name: str) -> Spec:
        """Return the spec of a run or a search, which an earlier call may have planned."""
        return self.specs.get(name) or load_spec(paths.spec(name))

    def manifest(self, name: str) -> manifests.Manifest:
        """Return a study's manifest, with a digest that changes whenever its table would."""
        runs, partial = self.runs_of[name], self.settings.partial
        preset, narrowed = self.settings.preset, self.narrowing()
        datasets = {dataset for spec in runs.values() for dataset in spec.datasets}
        manifest: manifests.Manifest = {"study": name}
        if name in self.ledgers:
            manifest["file"] = str(self.ledgers[name].study.path)
        else:
            manifest |= manifests.of_grid(self.studies[name])
        manifest |= {
            "preset": preset,
            "preset_description": self.preset.description,
            "narrowed": narrowed,
            "origin": origin_in_words(preset, narrowed),
            "runs": [run for run in runs if not (partial and run in self.pending)],
            "failed": [r for r in runs if partial and state_of(self.runs[r])[0] == "failed"],
            "copies": sorted(self._stamp(dataset) or "" for dataset in datasets),
        }
        return manifest | {"digest": digest(json.dumps(manifest))}

    def narrowing(self) -> str:
        """Say in words how the config narrows the runs, as that changes ranks and worst cases."""
        settings = self.settings
        limits = [", ".join(names) for names in self._selection.wanted.values()]
        if settings.seeds:
            noun = "seeds" if len(settings.seeds) > 1 else "seed"
            limits.append(f"{noun} {', '.join(map(str, settings.seeds))}")
        if settings.partial:
            limits.append("the finished runs")
        return "; ".join(limits)
