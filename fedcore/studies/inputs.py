"""The files that each of the workflow's jobs waits for, in one call."""

import json
from collections.abc import Callable
from pathlib import Path

from fedcore.core.dataset import Dataset
from fedcore.core.spec import Spec
from fedcore.studies import manifests, missing_data, paths
from fedcore.studies.data_copies import is_named_by_content
from fedcore.studies.downloads import Download, Downloads
from fedcore.studies.layout import DATA_FIGURES
from fedcore.studies.schedule import Schedule
from fedcore.util.files import to_json, write_text


class Inputs:
    """Each public method returns the input files of one of the workflow's rules."""

    def __init__(
        self, schedule: Schedule, scratch: Path, wait_for: Callable[[Download], object]
    ) -> None:
        """`wait_for` raises Snakemake's signal to ask again once that download has ended.

        Files in the `scratch` folder last for one call. They are newer than every output, so
        such an input makes its job run without a trace in the project.
        """
        self._schedule, self._plan, self._call = schedule, schedule.plan, schedule.call
        self._scratch, self._wait_for = scratch, wait_for
        self._now = scratch / "this-call"
        self._downloads = Downloads(self._plan.store)
        self.listings: set[Path] = set()  # of the downloads that this call has depended on
        self._finished_on = self._find_finished_runs()
        specs = (self._plan.runs[run] for run in schedule.left)
        self._undecided = {download.listing for download in self._downloads.of(specs)}
        # All are written now, as Snakemake lists a folder's files only once.
        write_text(self._now, "")
        for study in self._plan.runs_of:
            self._write_manifest(study)

    def manifest(self, study: str) -> Path:
        return self._scratch / "manifests" / f"{study}.json"

    def forget_stale_data(self) -> None:
        """Let Snakemake prepare a changed copy again, before the jobs that would each do it."""
        specs = [self._plan.runs[run] for run in self._schedule.left]
        datasets = {dataset for spec in specs for dataset in spec.datasets}
        stale = {dataset for dataset in datasets if not self._downloads.is_prepared(dataset)}
        parts = {part for dataset in stale for part in dataset.parts()}
        stale |= {part for part in parts if not self._downloads.is_prepared(part)}
        for dataset in stale:
            # One that waits for a download is prepared again once that has succeeded.
            if not self._downloads.of_dataset(dataset):
                self._plan.store.prepared_path(dataset.key).unlink(missing_ok=True)

    def downloading(self, listing: Path) -> list[Path]:
        """Return a new file if runs wait for this download, so that every call tries it again."""
        return [self._now] if listing in self._undecided else []

    def training(self, runs: list[str]) -> list[Path]:
        """Return the runs' data and searches. A finished run has none, so it is never redone."""
        forced = self._schedule.forced
        specs = [self._plan.spec(r) for r in runs if r in forced or not paths.result(r).exists()]
        searches = {paths.searched(spec.search.name) for spec in specs if spec.tune}
        return [*self._data(specs), *sorted(searches)]

    def batch(self, name: str) -> list[Path]:
        return self.training(self._schedule.batches[name].runs)

    def search(self, search: str) -> list[Path]:
        if search not in self._schedule.searches and paths.searched(search).exists():
            return []
        return self._data([self._plan.spec(search)])

    def preparing(self, key: str) -> list[Path]:
        parts = [self._plan.store.prepared_path(p.key) for p in self._plan.datasets[key].parts()]
        return parts or [paths.source(key)]

    def partitioning(self, name: str) -> list[Path]:
        return [self._plan.store.prepared_path(self._plan.partitions[name].dataset.key)]

    def downloads(self, study: str | None = None) -> list[Path]:
        """Return all downloads of one study or of every study, so that they run side by side."""
        specs = [self._plan.runs[run] for run in self._left_of(study)]
        listings = [download.listing for download in self._downloads.of(specs)]
        self.listings.update(listings)
        return listings

    def offline(self) -> list[Path]:
        """Return the data and pretrained models of the remaining runs, where they can be had."""
        return self._data([self._plan.runs[run] for run in self._with_data(self._left_of(None))])

    def results(self, study: str) -> list[Path]:
        left, batch_of = self._schedule.left, self._schedule.batch_of
        files = [
            paths.result(run)
            for run in self._plan.runs_of[study]
            if run not in left and run not in self._plan.pending
        ]
        for run in self._with_data(self._left_of(study)):
            shared = batch_of.get(run)
            files.append(paths.batch(shared).with_suffix(".done") if shared else paths.result(run))
        return list(dict.fromkeys(files))

    def figure_data(self, figure: str) -> list[Path]:
        """Return the partitions behind a figure that shows the clients' data."""
        study, name = self._plan.figures[figure]
        if self._plan.studies[study].study.figures[name].kind not in DATA_FIGURES:
            return []
        finished = self._plan.runs_of[study].keys() - self._plan.pending
        # The figure's own job tries to get data that is gone, and does without if it cannot.
        at_hand = [
            r for r in finished if not self._downloads.of_dataset(self._plan.runs[r].dataset)
        ]
        runs = [*at_hand, *self._with_data(self._left_of(study))]
        names = {self._plan.runs[run].partition_name for run in runs}
        return sorted(map(self._plan.store.partition_path, names))

    def changed_manifest(self, study: str) -> list[Path]:
        """Return the study's manifest if its table is out of date, and otherwise nothing."""
        path = self.manifest(study)
        planned = json.loads(path.read_bytes())["digest"]
        current = manifests.as_built(study).get("digest") == planned and not self._left_of(study)
        return [] if current else [path]

    def changed_studies(self) -> list[Path]:
        """Return a new file if `results.csv` holds other studies than those of this call."""
        merged = json.loads(paths.MERGED.read_bytes()) if paths.MERGED.exists() else None
        return [] if merged == list(self._plan.studies) else [self._now]

    def _find_finished_runs(self) -> dict[Dataset, str]:
        """Return for each dataset a finished run with which the new ones will share a table."""
        plan, found = self._plan, {}
        # A narrowed call may leave out all the finished runs of the table as it stands.
        for study in plan.studies if plan.narrowing() and not self._schedule.forced else ():
            built = manifests.as_built(study)
            if built.get("preset") == plan.settings.preset:
                runs = {built["datasets"][run]: run for run in built["runs"]}
                for dataset in plan.datasets.values():
                    if (run := runs.get(dataset.full_title)) and paths.result(run).exists():
                        found[dataset] = run
        for run in sorted(plan.runs.keys() - plan.pending - self._schedule.forced):
            found |= dict.fromkeys(plan.runs[run].datasets, run)
        return found

    def _write_manifest(self, study: str) -> None:
        manifest = self._plan.manifest(study)
        manifest["waits_for"] = {
            run: [str(download.listing) for download in self._downloads.of([spec])]
            for run, spec in self._plan.runs_of[study].items()
            if run in self._plan.pending
        }
        write_text(self.manifest(study), to_json(manifest))

    def _left_of(self, study: str | None) -> list[str]:
        runs = self._plan.runs if study is None else self._plan.runs_of[study]
        return [run for run in runs if run in self._schedule.left]

    def _with_data(self, runs: list[str]) -> list[str]:
        """Return the runs whose downloads succeeded. A dry run expects all of them to."""
        if not self._call.executing:
            return runs
        downloads = self._downloads.of(self._plan.runs[run] for run in runs)
        for download in downloads:
            self._wait_for(download)
        failed = {download for download in downloads if missing_data.among([download.listing])}
        return [
            run for run in runs if failed.isdisjoint(self._downloads.of([self._plan.runs[run]]))
        ]

    def _data(self, specs: list[Spec]) -> list[Path]:
        store, datasets = self._plan.store, {each for spec in specs for each in spec.datasets}
        files = {store.partition_path(spec.partition_name) for spec in specs}
        files |= {
            paths.pretrained(spec.model.pretrained) for spec in specs if spec.model.pretrained
        }
        for dataset in datasets:
            files.add(store.prepared_path(dataset.key))
            if dataset in self._finished_on and not is_named_by_content(dataset):
                files.add(paths.checked(dataset.key, self._finished_on[dataset]))
        return sorted(files)
