"""Lays out the reproduction ledger as a table: counts of the verdicts, then the measured cells."""

from collections import Counter, defaultdict
from collections.abc import Iterator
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
from fedcore.reproduction.ledger import Entry, Ledger, Measurement, Verdict, by_number
from fedcore.reproduction.protocol import SEEDS

_MAX_ROWS = 36  # of a panel, so that it fits a page with its notes
_COLUMNS = ("Table", "Published", "As defined", "As published", "Tolerance", "Verdict", "Notes")
_TITLES = {"ditto-hetero-device": "Ditto, unequal devices"}
_METRIC_TITLES = {
    "attack-success-rate": "Backdoor success",
    "accuracy-decline": "Accuracy decline",
    "out-client-accuracy": "Held-out accuracy",
    "performance-deviation": "Variance/100",
}


def ledger_table(ledger: Ledger, preset: str, left_out: int) -> TextTable:
    """Return the ledger's table. `left_out` is the number of runs whose data was not whole."""
    sentences = [
        "A cell has three values: the published one, ours with each method as its own paper "
        "defines it, and ours with each method as the benchmark's code has it (the replay, under "
        "“As published”). Ours are means ± standard deviations over seeds, with the difference "
        "from the published value in brackets. There, “same” means that the code is as defined, "
        "“div.” that training diverged, and a dash that there is no value. A cell is reproduced if "
        "the definition is within its tolerance, and explained if only the replay is. A cause is "
        "confirmed, inferred, or marked as run if the replay has tested it. "
        "The CSV file has every cell, those of cost among them."
    ]
    if ledger.ignored:
        sentences.append(f"Measured rows from other specs, and so ignored: {ledger.ignored}.")
    if left_out:
        sentences.append(f"Runs on partial or resized data, and so left out: {left_out}.")
    notes, reminder = [*sentences, origin(preset)], "Full-length runs; see the first panel's notes."
    return TextTable(ledger.study.name, "", notes, reminder, partial(_panels, ledger))


def ledger_finding(ledger: Ledger) -> str:
    counts = Counter(same[0].verdict for same in by_number(ledger.published))
    return (
        f"Of {counts.total():,} published numbers, {counts[Verdict.REPRODUCED]} are reproduced, "
        f"{counts[Verdict.EXPLAINED]} are explained by the papers' code, and "
        f"{counts[Verdict.DIFFERS]} differ. The others have not been run, or cannot be compared."
    )


def origin(preset: str) -> str:
    return f"Preset {preset} built this, but every number in it is from a full-length run."


def measured_numbers(ledger: Ledger) -> list[list[Entry]]:
    """Return, for each number that was measured, its entry in each table that prints it."""
    return by_number([entry for entry in ledger.entries if entry.is_measured])


def dataset_title(cell: Cell) -> str:
    return Dataset.parse(cell.dataset).title


def metric_title(metric: str) -> str:
    return _METRIC_TITLES.get(metric) or METRICS[metric].title


def _method_title(entry: Entry) -> str:
    name = entry.cell.method
    if name in _TITLES:
        title = _TITLES[name]
    elif rule := Aggregator.find(name):
        title = rule.title
    else:
        title = "-".join(part.title for part in Method.parse(name).named)
    return f"{title}, {entry.variant}" if entry.variant else title


def _setting(cell: Cell) -> Labels:
    """Return the labels of the block of rows that the cell belongs to."""
    words = []
    if cell.beta:
        words.append(f"β = {float(cell.beta):g}")
    if cell.attack not in ("", "none"):
        words.append(Attack.parse(cell.attack).title)
    if cell.byzantine_ratio:
        words.append(f"Υ = {cell.byzantine_ratio}")
    if cell.domain:
        words.append(f"held out: {cell.domain}" if cell.table == "10" else cell.domain)
    if cell.sample_rate and cell.dataset == "femnist":
        words.append(f"s = {cell.sample_rate}")
    return tuple(words)


def _panels(ledger: Ledger, style: Style) -> Iterator[TextPanel]:
    title = ledger.study.file.title
    numbers = [same[0] for same in by_number(ledger.published)]
    by_dataset = [(dataset_title(entry.cell), entry) for entry in numbers]
    by_dataset += [("All", entry) for entry in numbers]
    note = "A number that a paper prints in several tables counts once."
    yield _counts_panel(title, by_dataset, note, style)

    entries = sorted(ledger.published, key=lambda entry: entry.cell.table.zfill(3))
    by_table = [(f"Table {entry.cell.table}", entry) for entry in entries]
    note = "Here a number counts in each table that prints it."
    yield _counts_panel(f"{title}, by table", by_table, note, style)

    groups = defaultdict(list)
    for same in measured_numbers(ledger):
        cell = same[0].cell
        if same[0].tolerance is not None:
            groups[PAPERS[cell.paper], dataset_title(cell), cell.metric].append(same)
    for paper, dataset, metric in sorted(groups, key=lambda key: key[:2]):
        own = groups[paper, dataset, metric]
        settings = [_setting(same[0].cell) for same in own]
        own.sort(key=lambda same: settings.index(_setting(same[0].cell)))
        heading = f"{paper}, {dataset}: {metric_title(metric).lower()}"
        for start in range(0, len(own), _MAX_ROWS):
            part = own[start : start + _MAX_ROWS]
            yield _values_panel(f"{heading}, continued" if start else heading, part, style)


def _counts_panel(
    heading: str, labelled: list[tuple[str, Entry]], note: str, style: Style
) -> TextPanel:
    """Return a row for each paper and label, with how many of its entries have each verdict."""
    counts: dict[Labels, Counter[Verdict]] = defaultdict(Counter)
    for label, entry in labelled:
        counts[PAPERS[entry.cell.paper], label][entry.verdict] += 1
    blocks = {(paper,): [row for row in counts if row[0] == paper] for paper in PAPERS.values()}
    cells = {
        row: [style.escape(row[-1]), str(own.total()), *(str(own[verdict]) for verdict in Verdict)]
        for row, own in counts.items()
    }
    columns: list[Labels] = [(title.capitalize(),) for title in ("published", *Verdict)]
    return TextPanel(
        heading, columns, list(blocks.items()), cells, [style.escape(note)], f"{heading}."
    )


def _values_panel(heading: str, numbers: list[list[Entry]], style: Style) -> TextPanel:
    """Return a row for each number, with its three values, its verdict and its notes."""
    letters = footnote_letters(note for same in numbers for note in _notes(same[0]))
    blocks: dict[Labels, list[Labels]] = defaultdict(list)
    cells: dict[Labels, list[str]] = {}
    for index, same in enumerate(numbers):
        entry, row = same[0], (str(index),)
        blocks[_setting(entry.cell)].append(row)
        code_follows_definition = entry.printed and not entry.variant and not entry.replay.runs
        cells[row] = [
            style.escape(_method_title(entry)),
            style.escape(", ".join(each.cell.table for each in same) if entry.printed else "–"),
            style.escape(_number(entry.published, METRICS[entry.cell.metric].digits)),
            _value(entry, entry.defined, style),
            "same" if code_follows_definition else _value(entry, entry.replay, style),
            style.escape(
                "–" if entry.verdict == Verdict.NOT_COMPARABLE else f"{entry.tolerance:g}"
            ),
            style.bold % entry.verdict if entry.verdict == Verdict.DIFFERS else entry.verdict,
            ",".join(sorted(letters[note] for note in _notes(entry))),
        ]
    notes = [style.escape(f"({letter}) {note}") for note, letter in letters.items()]
    columns: list[Labels] = [(title,) for title in _COLUMNS]
    return TextPanel(heading, columns, list(blocks.items()), cells, notes, f"{heading}.")


def _value(entry: Entry, measurement: Measurement, style: Style) -> str:
    """Return the mean, its standard deviation, and its difference from the published value."""
    if measurement.mean is None:
        return style.escape("div." if measurement.rows else "–")
    digits = METRICS[entry.cell.metric].digits
    text = style.escape(_number(measurement.mean, digits))
    if measurement.sd is not None:
        text += style.plus_minus % _number(measurement.sd, digits)
    difference = measurement.difference(entry.published)
    if difference is None:
        return text
    # A difference that is just too large must not print as the tolerance itself.
    while not entry.is_close(measurement) and round(abs(difference), digits) == entry.tolerance:
        digits += 1
    return text + style.escape(f" ({_number(difference, digits, sign='+')})")


def _number(value: float | None, digits: int, sign: str = "") -> str:
    return "–" if value is None else f"{value:{sign}z.{digits}f}".replace("-", "−")


def _causes(entry: Entry) -> list[str]:
    return [f"Run: {c.text.strip()}" if c in entry.tested else str(c) for c in entry.causes]


def _notes(entry: Entry) -> list[str]:
    """Return an entry's footnotes. Causes are shown only if there is a difference to explain."""
    if entry.reason:
        return [entry.reason]
    notes, theirs = [], SEEDS[entry.cell.paper]
    for seeds in (entry.defined.seeds, entry.replay.seeds):
        if seeds and seeds != theirs:
            ours, published = (", ".join(map(str, each)) for each in (seeds, theirs))
            notes.append(
                f"Our seeds: {ours}. The paper's, which the tolerance is for: {published}."
            )
    if entry.verdict != Verdict.REPRODUCED:
        doubt = entry.printed.text["note"] if entry.printed else ""
        if doubt.startswith("inconsistent"):
            notes.append(f"The published value is {doubt}.")
        notes += _causes(entry)
    if entry.verdict == Verdict.DIFFERS and all(cause.general for cause in entry.causes):
        notes.append("No cause of its own is known.")
    return list(dict.fromkeys(notes))


def ledger_csv(ledger: Ledger) -> str:
    """Return a row for every entry. `counted` marks one row for each published number."""
    counted = {id(same[0]) for same in by_number(ledger.published)}
    rows = [_csv_row(entry) | {"counted": id(entry) in counted} for entry in ledger.entries]
    return escaping.csv(pd.DataFrame(rows).round(6))


def _csv_row(entry: Entry) -> dict[str, object]:
    defined, replay = entry.defined, entry.replay
    notes = dict.fromkeys(row.text["note"] for row in defined.rows)
    return {
        **entry.cell._asdict(),
        "variant": entry.variant,
        "published": entry.published,
        "mean": defined.mean,
        "sd": defined.sd,
        "seeds": len(defined.rows),
        "difference": defined.difference(entry.published),
        "tolerance": entry.tolerance,
        "verdict": entry.verdict,
        "reason": entry.reason,
        "causes": " ".join(_causes(entry)),
        "runs": " ".join(defined.runs),
        "published_note": entry.printed.text["note"] if entry.printed else "",
        "note": " ".join(notes).strip(),
        "replay_mean": replay.mean,
        "replay_sd": replay.sd,
        "replay_seeds": len(replay.rows),
        "replay_difference": replay.difference(entry.published),
        "replay_runs": " ".join(replay.runs),
    }
