"""A table's caption, which is one or two sentences, and the notes that go below the table."""

import re
from collections.abc import Iterable

from fedcore.evaluation.metrics import METRICS
from fedcore.report import escaping
from fedcore.report.collected import Collected

_LONGEST = 150  # characters of a study's first sentence that a caption takes
_MOST_DATASETS = 4


def own_text(study: Collected, text: str) -> str:
    """Return a text that the study wrote, with its maths marked if the study asks for maths."""
    text = " ".join(text.split())
    return escaping.with_maths(text) if study.manifest["table"].get("maths") else text


def caption_of(study: Collected, heading: str, at: str, runs: Iterable[str]) -> str:
    """Return a panel's caption. It names the datasets of the panel's runs."""
    manifest = study.manifest
    if own := manifest["table"].get("caption"):
        return own_text(study, own) + (f" ({at})" if at else "")
    titles = [manifest["datasets"][run] for run in runs if run not in manifest["without_data"]]
    datasets = list(dict.fromkeys(titles))
    if all(title.casefold() in heading.casefold() for title in datasets):
        data = ""
    elif len(datasets) > _MOST_DATASETS:
        data = f", on {len(datasets)} datasets"
    else:
        data = f", on {listed(datasets)}"
    return f"{heading}{data}. {_sentences(study)[0]}".strip()


def notes_of(study: Collected, fixed_labels: list[str], best_among: str) -> list[str]:
    """Return what a reader must know of all panels: the metrics, the marks and the protocol."""
    manifest = study.manifest
    layout = manifest["table"]
    metrics = [METRICS[name] for name in layout["metrics"]]
    summary, details = _sentences(study)
    notes = [summary if layout.get("caption") else "", details]
    notes += [f"{metric.title}: {metric.meaning}." for metric in metrics]
    if len(manifest["seeds"]) > 1:
        notes.append("Mean ± standard deviation over seeds.")
    if any(metric.prefixed for metric in metrics):
        notes.append("k, M, G, T and P are powers of 1000.")
    bold = layout.get("bold", "best")
    if bold != "none" and any(metric.better for metric in metrics):
        notes.append(f"The {bold} of a {best_among} is in bold and the second is underlined.")
    if layout["baseline"] and layout["baseline"] not in manifest["axes"].get(
        layout["rows"][-1], ()
    ):
        notes.append(f"The baseline, {layout['baseline']}, is not among these runs.")
    return [*filter(None, notes), study.caption_ending(fixed_labels)]


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _sentences(study: Collected) -> tuple[str, str]:
    """Divide the study's description into a first sentence, if that is short, and the rest."""
    text = own_text(study, study.manifest["caption"])
    first, *rest = re.split(r"(?<=[^A-Z.][.!?]) (?=[A-Z])", text, maxsplit=1)
    is_whole = first.count(escaping.MATHS_START) == first.count(escaping.MATHS_END)
    return (first, "".join(rest)) if len(first) <= _LONGEST and is_whole else ("", text)
