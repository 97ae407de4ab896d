"""Reads and extends `reports/measured/`, which keeps our value for each cell and seed."""

import csv
import io
import itertools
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


def spec_hash(specs: list[Spec]) -> str:
    """Return the text by which a measured row names the runs that gave it."""
    return "+".join(spec.hash for spec in specs)


def read_measured(folder: Path) -> list[Row]:
    """Return the rows of both papers' files. A file that does not exist yet has none."""
    rows = []
    for path in (folder / f"{paper}.csv" for paper in PAPERS):
        for row in read_rows(path, COLUMNS) if path.exists() else ():
            if not row.text["seed"].isdecimal():
                raise UserError(f"{path}: seed: should be a whole number, not {row.text['seed']!r}")
            rows.append(row)
    return rows


def is_whole(result: Result) -> bool:
    """Return whether the run's copy of the data was neither partial nor resized."""
    difference = result.provenance.get("data_difference")
    return not difference or all(part.endswith(REPACKED) for part in difference.split("; "))


def record(study: Reproduction, results: dict[str, Result]) -> None:
    """Add the rows that these results give. No row is ever changed or removed."""
    stored = read_measured(study.measured)
    known = set(map(_identity, stored))
    seeds = sorted({result.spec["seed"] for result in results.values()})
    lines = [*study.lines, *filter(None, map(study.replayed, study.lines))]
    new = []
    for line, seed in itertools.product(lines, seeds):
        with suppress(NotApplicableError):
            row = _row(line, study.specs(line, seed), results)
            if row and _identity(row) not in known:
                new.append(row)
    for paper in {row.cell.paper for row in new}:
        texts = [row.text for row in (*stored, *new) if row.cell.paper == paper]
        content = io.StringIO()
        columns = list(dict.fromkeys([*COLUMNS, *texts[0]]))  # with any that a user has added
        writer = csv.DictWriter(content, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(texts)
        write_text(study.measured / f"{paper}.csv", content.getvalue())


def _identity(row: Row) -> tuple[object, ...]:
    """Return what tells one measurement from another, which is all of a row but its note."""
    return row.cell, row.value, *(row.text[key] for key in _ORIGIN)


def _row(line: Line, specs: list[Spec], finished: dict[str, Result]) -> Row | None:
    """Return the row of a line's runs at one seed, or None if they do not give its value."""
    if not all(spec.name in finished for spec in specs):
        return None
    results = [finished[spec.name] for spec in specs]
    notes = [f"Variant: {line.variant}."] if line.variant else []
    value = value_of(line.cell, results)
    if any(result.status == "diverged" for result in results):
        notes.append("Training diverged.")
    elif value is None:
        return None
    notes += [warning for result in results for warning in result.provenance["warnings"]]
    written = "" if value is None else f"{value:z.6g}"
    text = dict(zip(cells.COLUMNS, line.cell[1:], strict=False)) | {
        "value": written,
        "note": " ".join(dict.fromkeys(notes)),
        "seed": str(specs[0].seed),
        "spec_hash": spec_hash(specs),
        "commit": "+".join(dict.fromkeys(map(_commit, results))),
        "hardware": " + ".join(dict.fromkeys(r.provenance["hardware"] for r in results)),
    }
    return Row(line.cell, float(written) if written else None, text)


def _commit(result: Result) -> str:
    """Return the commit that made the run, or the version of an installed copy."""
    commit, dash, state = (result.provenance["git_commit"] or "").partition("-")
    return commit[:12] + dash + state or f"v{result.provenance['versions']['fedcore']}"
