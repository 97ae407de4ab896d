"""The jobs behind the tables as they were built, for the graph and the times in the report.

A report may be asked for under another preset than the tables' own, so this reads their manifests
and not the plan.
"""

from pathlib import Path
from typing import Any

from snakemake.persistence import RECORD_FORMAT_VERSION, MetadataRecord

from fedcore.data.store import Store
from fedcore.studies import manifests, paths


class History:
    """Its methods answer for those of `Inputs` with the files that are there."""

    def __init__(self, studies: list[str], store: Store, persistence: Any, as_file: Any) -> None:
        """`persistence` holds Snakemake's record of each file that `as_file` names."""
        self._built = {study: manifests.as_built(study) for study in studies}
        self._store, self._as_file, self._recorded = store, as_file, persistence.metadata
        self._records = {
            run: record | {"data": manifest["data"][run]}
            for manifest in self._built.values()
            for run, record in manifest.get("records", {}).items()
        }
        self._datasets_of = {r["data"][0]: r["data"][1:] for r in self._records.values()}
        persistence.metadata = self._metadata

    def results(self, study: str) -> list[Path]:
        runs = self._built[study].get("records", ())
        return list(filter(Path.exists, map(paths.result, runs)))

    def training(self, runs: list[str]) -> list[Path]:
        return self._made([self._store.partition_path(self._records[r]["data"][0]) for r in runs])

    def partitioning(self, name: str) -> list[Path]:
        return self._made(list(map(self._store.prepared_path, self._datasets_of[name])))

    def preparing(self, key: str) -> list[Path]:
        return self._made([paths.source(key)])

    def downloading(self, listing: Path) -> list[Path]:
        return []

    def _made(self, files: list[Path]) -> list[Path]:
        return [file for file in files if file.exists() and self._recorded(self._as_file(file))]

    def _metadata(self, file: Any) -> Any:
        """Give a run that shared a job a record of its own, with the time that its rounds took."""
        path, recorded = Path(file), self._recorded(file)
        if recorded or path.parent.name not in self._records:
            return recorded
        end = path.stat().st_mtime
        return MetadataRecord(
            rule="train",
            job_hash=hash(path),
            starttime=end - self._records[path.parent.name]["seconds"],
            endtime=end,
            record_format_version=RECORD_FORMAT_VERSION,
        )
