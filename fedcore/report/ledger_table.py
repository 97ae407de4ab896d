"""The reproduction ledger as a table: a count of the verdicts, then the measured cells."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import pandas as pd

from fedcore.data.datasets import Dataset
from fedcore.evaluation.metrics import METRICS
from fedcore.methods import Method
from fedcore.report import escaping
from fedcore.report.printed import Printed, Sheet, Style, lettered
from fedcore.report.table import Labels
from fedcore.reproduction.cells import PAPERS, Cell
from fedcore.reproduction.ledger import DIFFERS, NOT_COMPARABLE, REPRODUCED, VERDICTS, Entry, Ledger
from fedcore.reproduction.protocol import SEEDS
from fedcore.trust import Aggregator, Attack

_MOST_ROWS = 36  # of a panel, so that it fits a page with its notes
_COLUMNS = ("Table", "Published", "Ours", "Seeds", "Difference", "Tolerance", "Verdict", "Notes")
_TITLES = {"ditto-hetero-device": "Ditto, unequal devices"}
_METRIC_TITLES = {
    "attack-success-rate": "Backdoor success",
    "accuracy-decline": "Accuracy decline",
    "out-client-accuracy": "Held-out accuracy",
    "performance-deviation": "Variance/100",
}


def ledger_sheet(ledger: Ledger, preset: str, left_out: int) -> Sheet:
    sentences = [
        "Ours is the mean ± standard deviation over seeds, and the difference is ours less the "
        "published value. A cell is reproduced if that is within its tolerance. A note names a "
        "known cause, not how much of a difference it explains. The CSV file has every cell, "
        "those of cost among them.",
        f"Measured rows from other specs than today's protocol, and so ignored: {ledger.ignored}."
        * bool(ledger.ignored),
        f"Runs on a partial or resized copy of their data, and so left out: {left_out}."
        * bool(left_out),
        origin(preset),
    ]
    caption = " ".join(filter(None, sentences))
    panels = partial(_panels, ledger, caption)
    return Sheet(ledger.study.name, "", caption, "Full-length runs.", panels)


def origin(preset: str) -> str:
    return f"Preset {preset} built this, but every number in it is from a full-length run."


def distinct(entries: list[Entry]) -> list[tuple[Entry, list[str]]]:
    """The measured entries with their tables, as the papers print many numbers in several."""
    groups = defaultdict(list)
    for entry in (entry for entry in entries if entry.rows):
        cell = entry.cell
        groups[*entry.runs, cell.domain, cell.metric, entry.published, entry.reason].append(entry)
    return [(same[0], [each.cell.table for each in same]) for same in groups.values()]


def dataset_title(cell: Cell) -> str:
    return Dataset.parse(cell.dataset).title


def metric_title(metric: str) -> str:
    return _METRIC_TITLES.get(metric) or METRICS[metric].title


def method_title(entry: Entry) -> str:
    name, rule = entry.cell.method, Aggregator.find(entry.cell.method)
    title = _TITLES.get(name) or (
        rule.title if rule else "-".join(part.title for part in Method.parse(name).named)
    )
    return f"{title}, {entry.variant}" if entry.variant else title


def _setting(cell: Cell) -> Labels:
    attacked, sampled = cell.attack not in ("", "none"), cell.dataset == "femnist"
    words = (
        cell.beta and f"{'β' if cell.paper == 'atr-bench' else 'α'} = {float(cell.beta):g}",
        Attack.parse(cell.attack).title if attacked else "",
        cell.byzantine_ratio and f"Υ = {cell.byzantine_ratio}",
        cell.domain and f"{'held out: ' * (cell.table == '10')}{cell.domain}",
        cell.sample_rate and f"s = {cell.sample_rate}" * sampled,
    )
    return tuple(filter(None, words))


def _panels(ledger: Ledger, caption: str, style: Style) -> Iterator[Printed]:
    yield _counts(ledger, caption, style)
    groups = defaultdict(list)
    for entry, tables in distinct(ledger.entries):
        if entry.tolerance is not None:
            cell = entry.cell
            groups[PAPERS[cell.paper], dataset_title(cell), cell.metric].append((entry, tables))
    for (paper, dataset, metric), own in groups.items():
        settings = list(dict.fromkeys(_setting(entry.cell) for entry, _ in own))
        own.sort(key=lambda pair: settings.index(_setting(pair[0].cell)))
        heading = f"{paper}, {dataset}: {metric_title(metric).lower()}"
        for start in range(0, len(own), _MOST_ROWS):
            part = own[start : start + _MOST_ROWS]
            yield _cells(heading + ", continued" * bool(start), caption, part, style)


def _counts(ledger: Ledger, caption: str, style: Style) -> Printed:
    counts: dict[Labels, Counter[str]] = defaultdict(Counter)
    for entry in ledger.published:
        counts[PAPERS[entry.cell.paper], dataset_title(entry.cell)][entry.verdict] += 1
    blocks: list[tuple[Labels, list[Labels]]] = []
    for paper in PAPERS.values():
        rows = [row for row in counts if row[0] == paper]
        counts[paper, "All"] = sum((counts[row] for row in rows), Counter())
        blocks.append(((paper,), [*rows, (paper, "All")]))
    cells = {
        row: [style.text(row[-1]), str(own.total()), *(str(own[verdict]) for verdict in VERDICTS)]
        for row, own in counts.items()
    }
    columns = [("Published",), *((verdict.capitalize(),) for verdict in VERDICTS)]
    note = style.text("A number that a paper prints in several tables counts in each.")
    return Printed(ledger.study.file.title, caption, list(columns), blocks, cells, [note])


def _cells(
    heading: str, caption: str, entries: list[tuple[Entry, list[str]]], style: Style
) -> Printed:
    letters = lettered(note for entry, _ in entries for note in _notes(entry))
    blocks, cells = defaultdict[Labels, list[Labels]](list), dict[Labels, list[str]]()
    for index, (entry, tables) in enumerate(entries):
        blocks[_setting(entry.cell)].append(row := (str(index),))
        digits = METRICS[entry.cell.metric].digits
        published, ours, sd = (
            _number(value, f"z.{digits}f") for value in (entry.published, entry.ours, entry.sd)
        )
        difference = _number(entry.difference, f"+z.{_telling_digits(entry, digits)}f")
        marks = ",".join(sorted(letters[note] for note in _notes(entry)))
        verdict = style.text(entry.verdict)
        cells[row] = [
            style.text(method_title(entry)),
            style.text(", ".join(tables) if entry.printed else "–"),
            style.text(published),
            style.text("div." if entry.ours is None else ours)
            + (style.spread % sd) * (entry.sd is not None),
            str(len(entry.rows)),
            style.text(difference),
            style.text("–" if entry.verdict == NOT_COMPARABLE else f"{entry.tolerance:g}"),
            style.bold % verdict if entry.verdict == DIFFERS else verdict,
            marks,
        ]
    notes = [style.text(f"({letter}) {note}") for note, letter in letters.items()]
    columns = [(title,) for title in _COLUMNS]
    return Printed(heading, caption, list(columns), list(blocks.items()), cells, notes)


def _number(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form).replace("-", "−")


def _telling_digits(entry: Entry, digits: int) -> int:
    """More than usual where a difference that is too large would print as its tolerance."""
    if entry.verdict == DIFFERS and entry.difference is not None:
        while round(abs(entry.difference), digits) == entry.tolerance:
            digits += 1
    return digits


def _notes(entry: Entry) -> list[str]:
    """Causes are shown only where there is a difference to explain."""
    if entry.reason:
        return [entry.reason]
    notes, theirs = [], SEEDS[entry.cell.paper]
    if entry.seeds != theirs:
        ours, published = (", ".join(map(str, each)) for each in (entry.seeds, theirs))
        notes.append(f"Our seeds: {ours}. The paper's, which the tolerance is for: {published}.")
    if entry.verdict == REPRODUCED:
        return notes
    doubt = entry.printed.text["note"] if entry.printed else ""
    notes += [f"The published value is {doubt}."] * doubt.startswith("inconsistent")
    unexplained = all(cause.general for cause in entry.causes)
    return [*notes, *map(str, entry.causes), *["No cause of its own is known."] * unexplained]


def ledger_csv(ledger: Ledger) -> str:
    rows = [
        entry.cell._asdict()
        | {"variant": entry.variant, "published": entry.published, "mean": entry.ours}
        | {"sd": entry.sd, "seeds": len(entry.rows), "difference": entry.difference}
        | {"tolerance": entry.tolerance, "verdict": entry.verdict, "reason": entry.reason}
        | {"causes": " ".join(map(str, entry.causes)), "runs": " ".join(entry.runs)}
        | {"published_note": entry.printed.text["note"] if entry.printed else ""}
        | {"note": " ".join(dict.fromkeys(row.text["note"] for row in entry.rows)).strip()}
        for entry in ledger.entries
    ]
    return escaping.csv(pd.DataFrame(rows).round(6))
