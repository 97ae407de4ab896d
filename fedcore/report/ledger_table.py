"""The reproduction ledger as a table: a count of the verdicts, then the measured cells."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack
from fedcore.core.dataset import Dataset
from fedcore.core.method import Method
from fedcore.evaluation.metrics import METRICS
from fedcore.report import escaping
from fedcore.report.table import Labels
from fedcore.report.text_table import Style, TextPanel, TextTable, footnote_letters
from fedcore.reproduction.cells import PAPERS, Cell
from fedcore.reproduction.ledger import (
    DIFFERS,
    NOT_COMPARABLE,
    REPRODUCED,
    VERDICTS,
    Entry,
    Ledger,
    Measurement,
    by_number,
)
from fedcore.reproduction.protocol import SEEDS

_MOST_ROWS = 36  # of a panel, so that it fits a page with its notes
_COLUMNS = ("Table", "Published", "As defined", "As published", "Tolerance", "Verdict", "Notes")
_TITLES = {"ditto-hetero-device": "Ditto, unequal devices"}
_METRIC_TITLES = {
    "attack-success-rate": "Backdoor success",
    "accuracy-decline": "Accuracy decline",
    "out-client-accuracy": "Held-out accuracy",
    "performance-deviation": "Variance/100",
}


def ledger_table(ledger: Ledger, preset: str, left_out: int) -> TextTable:
    sentences = [
        "As defined follows each method's own paper, and as published the benchmark's code. "
        "Each is the mean ± standard deviation over seeds, with its difference from the published "
        "value in brackets. A cell is reproduced if the definition is within its tolerance, and "
        "explained if only the replay is. A cause is marked as run if the replay has tested it. "
        "The CSV file has every cell, those of cost among them."
    ]
    if ledger.ignored:
        sentences.append(
            f"Measured rows from other specs than today's protocol, and so ignored: "
            f"{ledger.ignored}."
        )
    if left_out:
        sentences.append(
            f"Runs on a partial or resized copy of their data, and so left out: {left_out}."
        )
    caption = " ".join([*sentences, origin(preset)])
    panels = partial(_panels, ledger, caption)
    return TextTable(ledger.study.name, "", caption, "Full-length runs.", panels)


def origin(preset: str) -> str:
    return f"Preset {preset} built this, but every number in it is from a full-length run."


def distinct(entries: list[Entry]) -> list[tuple[Entry, list[str]]]:
    """The measured entries with their tables, as the papers print many numbers in several."""
    groups = by_number([entry for entry in entries if entry.is_measured])
    return [(same[0], [each.cell.table for each in same]) for same in groups]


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
    words = []
    if cell.beta:
        words.append(f"{'β' if cell.paper == 'atr-bench' else 'α'} = {float(cell.beta):g}")
    if cell.attack not in ("", "none"):
        words.append(Attack.parse(cell.attack).title)
    if cell.byzantine_ratio:
        words.append(f"Υ = {cell.byzantine_ratio}")
    if cell.domain:
        words.append(f"held out: {cell.domain}" if cell.table == "10" else cell.domain)
    if cell.sample_rate and cell.dataset == "femnist":
        words.append(f"s = {cell.sample_rate}")
    return tuple(words)


def _panels(ledger: Ledger, caption: str, style: Style) -> Iterator[TextPanel]:
    yield _counts_by_dataset(ledger, caption, style)
    yield _counts_by_table(ledger, caption, style)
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
            yield _cells(f"{heading}, continued" if start else heading, caption, part, style)


def _counts_by_dataset(ledger: Ledger, caption: str, style: Style) -> TextPanel:
    numbers = [same[0] for same in by_number(ledger.published)]
    counts = _counted(numbers, dataset_title)
    for paper in PAPERS.values():
        counts[paper, "All"] = sum((counts[row] for row in counts if row[0] == paper), Counter())
    note = "A number that a paper prints in several tables counts once."
    return _counts(ledger.study.file.title, caption, counts, note, style)


def _counts_by_table(ledger: Ledger, caption: str, style: Style) -> TextPanel:
    entries = sorted(ledger.published, key=lambda entry: entry.cell.table.zfill(3))
    counts = _counted(entries, lambda cell: f"Table {cell.table}")
    note = "Here a number counts in each table that prints it."
    return _counts(f"{ledger.study.file.title}, by table", caption, counts, note, style)


def _counted(entries: list[Entry], label: Callable[[Cell], str]) -> dict[Labels, Counter[str]]:
    """How many have each verdict, for each paper and label."""
    counts: dict[Labels, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        counts[PAPERS[entry.cell.paper], label(entry.cell)][entry.verdict] += 1
    return counts


def _counts(
    heading: str, caption: str, counts: dict[Labels, Counter[str]], note: str, style: Style
) -> TextPanel:
    blocks: list[tuple[Labels, list[Labels]]] = [
        ((paper,), [row for row in counts if row[0] == paper]) for paper in PAPERS.values()
    ]
    cells = {
        row: [style.escape(row[-1]), str(own.total()), *(str(own[verdict]) for verdict in VERDICTS)]
        for row, own in counts.items()
    }
    columns = [("Published",), *((verdict.capitalize(),) for verdict in VERDICTS)]
    return TextPanel(heading, caption, list(columns), blocks, cells, [style.escape(note)])


def _cells(
    heading: str, caption: str, entries: list[tuple[Entry, list[str]]], style: Style
) -> TextPanel:
    letters = footnote_letters(note for entry, _ in entries for note in _notes(entry))
    blocks, cells = defaultdict[Labels, list[Labels]](list), dict[Labels, list[str]]()
    for index, (entry, tables) in enumerate(entries):
        blocks[_setting(entry.cell)].append(row := (str(index),))
        digits = METRICS[entry.cell.metric].digits
        marks = ",".join(sorted(letters[note] for note in _notes(entry)))
        verdict = style.escape(entry.verdict)
        cells[row] = [
            style.escape(method_title(entry)),
            style.escape(", ".join(tables) if entry.printed else "–"),
            style.escape(_number(entry.published, f"z.{digits}f")),
            _value(entry, entry.defined, style),
            "same" if _has_no_departure(entry) else _value(entry, entry.replay, style),
            style.escape("–" if entry.verdict == NOT_COMPARABLE else f"{entry.tolerance:g}"),
            style.bold % verdict if entry.verdict == DIFFERS else verdict,
            marks,
        ]
    notes = [style.escape(f"({letter}) {note}") for note, letter in letters.items()]
    columns = [(title,) for title in _COLUMNS]
    return TextPanel(heading, caption, list(columns), list(blocks.items()), cells, notes)


def _has_no_departure(entry: Entry) -> bool:
    """Whether the paper's code runs this published cell just as it is defined."""
    return bool(entry.printed and not entry.variant and not entry.replay.runs)


def _value(entry: Entry, measurement: Measurement, style: Style) -> str:
    """The mean, its spread, and its difference from the published value."""
    if measurement.mean is None:
        return style.escape("div." if measurement.rows else "–")
    digits = METRICS[entry.cell.metric].digits
    text = style.escape(_number(measurement.mean, f"z.{digits}f"))
    if measurement.sd is not None:
        text += style.plus_minus % _number(measurement.sd, f"z.{digits}f")
    difference = measurement.less(entry.published)
    if difference is None:
        return text
    # A difference that is just too large must not print as the tolerance itself.
    while not entry.is_close(measurement) and round(abs(difference), digits) == entry.tolerance:
        digits += 1
    return text + style.escape(f" ({_number(difference, f'+z.{digits}f')})")


def _number(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form).replace("-", "−")


def _causes(entry: Entry) -> list[str]:
    return [
        f"Run: {cause.text.strip()}" if cause in entry.tested else str(cause)
        for cause in entry.causes
    ]


def _notes(entry: Entry) -> list[str]:
    """Causes are shown only where there is a difference to explain."""
    if entry.reason:
        return [entry.reason]
    notes, theirs = [], SEEDS[entry.cell.paper]
    for seeds in (entry.defined.seeds, entry.replay.seeds):
        if seeds and seeds != theirs:
            ours, published = (", ".join(map(str, each)) for each in (seeds, theirs))
            notes.append(
                f"Our seeds: {ours}. The paper's, which the tolerance is for: {published}."
            )
    if entry.verdict != REPRODUCED:
        doubt = entry.printed.text["note"] if entry.printed else ""
        if doubt.startswith("inconsistent"):
            notes.append(f"The published value is {doubt}.")
        notes += _causes(entry)
    if entry.verdict == DIFFERS and all(cause.general for cause in entry.causes):
        notes.append("No cause of its own is known.")
    return list(dict.fromkeys(notes))


def ledger_csv(ledger: Ledger) -> str:
    counted = {id(same[0]) for same in by_number(ledger.published)}
    rows = [_csv_row(entry) | {"counted": id(entry) in counted} for entry in ledger.entries]
    return escaping.csv(pd.DataFrame(rows).round(6))


def _csv_row(entry: Entry) -> dict[str, object]:
    replay = entry.replay
    notes = dict.fromkeys(row.text["note"] for row in entry.rows)
    return {
        **entry.cell._asdict(),
        "variant": entry.variant,
        "published": entry.published,
        "mean": entry.ours,
        "sd": entry.sd,
        "seeds": len(entry.rows),
        "difference": entry.difference,
        "tolerance": entry.tolerance,
        "verdict": entry.verdict,
        "reason": entry.reason,
        "causes": " ".join(_causes(entry)),
        "runs": " ".join(entry.runs),
        "published_note": entry.printed.text["note"] if entry.printed else "",
        "note": " ".join(notes).strip(),
        "replay_mean": replay.mean,
        "replay_sd": replay.sd,
        "replay_seeds": len(replay.rows),
        "replay_difference": replay.less(entry.published),
        "replay_runs": " ".join(replay.runs),
    }
