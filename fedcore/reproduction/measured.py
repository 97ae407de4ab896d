"""`reports/measured/`: our value for each cell and seed, kept without the runs that gave it."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.data.prepared import REPACKED
from fedcore.reproduction import cells
from fedcore.reproduction.cells import PAPERS, Row, read_rows
from fedcore.reproduction.protocol import value_of
from fedcore.reproduction.study import Line, Reproduction
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.files import write_text

_ORIGIN = ("seed", "spec_hash", "commit", "hardware")
COLUMNS = (*cells.COLUMNS, *_ORIGIN)
DIVERGED = "Training diverged."


def spec_hash(specs: list[Spec]) -> str:
    return "+".join(spec.hash for spec in specs)


def read_measured(folder: Path) -> list[Row]:
    rows = []
    for path in (folder / f"{paper}.csv" for paper in PAPERS):
        for row in read_rows(path, COLUMNS) if path.exists() else ():
            if not row.text["seed"].isdecimal():
                raise UserError(f"{path}: seed: should be a whole number, not {row.text['seed']!r}")
            rows.append(row)
    return rows


def is_whole(result: Result) -> bool:
    """Whether its copy of the data was neither partial nor resized."""
    difference = result.provenance.get("data_difference")
    return not difference or all(part.endswith(REPACKED) for part in difference.split("; "))


def record(study: Reproduction, results: dict[str, Result]) -> None:
    """Add the rows that these results give. No row is ever changed or removed."""
    stored = read_measured(study.measured)
    known = set(map(_identity, stored))
    seeds = sorted({result.spec["seed"] for result in results.values()})
    lines = [*study.lines, *filter(None, map(study.replayed, study.lines))]
    found = (row for line in lines for row in _rows(study, line, seeds, results.get))
    new = [row for row in found if _identity(row) not in known]
    for paper in {row.cell.paper for row in new}:
        texts = [row.text for row in (*stored, *new) if row.cell.paper == paper]
        content = io.StringIO()
        columns = list(dict.fromkeys([*COLUMNS, *texts[0]]))  # with any that a user has added
        writer = csv.DictWriter(content, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(texts)
        write_text(study.measured / f"{paper}.csv", content.getvalue())


def _identity(row: Row) -> tuple[object, ...]:
    return (
        row.cell,
        row.text["value"] and float(row.text["value"]),
        *(row.text[key] for key in _ORIGIN),
    )


def _rows(
    study: Reproduction, line: Line, seeds: list[int], find: Callable[[str], Result | None]
) -> Iterator[Row]:
    with suppress(NotApplicableError):
        for seed in seeds:
            specs = study.specs(line, seed)
            results = [result for spec in specs if (result := find(spec.name))]
            if len(results) < len(specs):
                continue
            diverged = any(result.status == "diverged" for result in results)
            if (value := value_of(line.cell, results)) is None and not diverged:
                continue
            notes = [line.variant and f"Variant: {line.variant}.", DIVERGED * diverged]
            notes += (warning for result in results for warning in result.provenance["warnings"])
            text = dict(zip(cells.COLUMNS, line.cell[1:], strict=False)) | {
                "value": "" if value is None else f"{value:z.6g}",
                "note": " ".join(dict.fromkeys(filter(None, notes))),
                "seed": str(seed),
                "spec_hash": spec_hash(specs),
                "commit": "+".join(dict.fromkeys(map(_commit, results))),
                "hardware": " + ".join(dict.fromkeys(r.provenance["hardware"] for r in results)),
            }
            yield Row(line.cell, value, text)


def _commit(result: Result) -> str:
    """An installed copy has a version in its place."""
    commit, dash, state = (result.provenance["git_commit"] or "").partition("-")
    return commit[:12] + dash + state or f"v{result.provenance['versions']['fedcore']}"
