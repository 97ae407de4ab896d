"""Shows a few texts that each run's model wrote, with the false steps marked."""

from html import escape
from typing import Any

from fedcore.studies.manifests import Manifest

_CSS = """<style>
.traces { font: 14px sans-serif; max-width: 80em }
.traces table { border-collapse: collapse; width: 100%; table-layout: fixed }
.traces th { text-align: left }
.traces td { padding: .25em 1em .25em 0; vertical-align: top; border-top: 1px solid #ccc;
  white-space: pre-wrap; overflow-wrap: anywhere; font-family: monospace }
.traces mark { background: #fcc; text-decoration: underline wavy #b00 }
</style>"""
_HEADER = (
    '<tr><th>Question</th><th>The model wrote</th><th style="width: 12em">Its answer</th></tr>'
)


def traces_html(manifest: Manifest) -> str:
    """Return a section with each cell's texts for its first seed, or nothing if there are none."""
    by_cell: dict[str, list[dict[str, Any]]] = {}
    for cell in manifest["cells"]:
        title = ", ".join(label for axis, label in cell["at"].items() if axis != "seed")
        for run in cell["specs"].values():
            if examples := manifest.get("traces", {}).get(run):
                by_cell.setdefault(title, examples)
    if not by_cell:
        return ""
    lines = [_CSS, '<div class="traces"><h3>Generated traces</h3>']
    lines.append(
        "<p>These are the first test problems, with the first seed. A personal method shows its "
        "first client. <mark>Marked steps</mark> are false.</p>"
    )
    for title, examples in by_cell.items():
        lines += [f"<h4>{escape(title)}</h4><table>", _HEADER, *map(_row, examples), "</table>"]
    return "\n".join([*lines, "</div>\n"])


def _row(example: dict[str, Any]) -> str:
    verdict = "right" if example["is_right"] else f"wrong; it is {example['answer']}"
    text = marked(example["text"], example["false_steps"])
    return (
        f"<tr><td>{escape(example['question'])}</td><td>{text}</td><td>{escape(verdict)}</td></tr>"
    )


def marked(text: str, spans: list[list[int]]) -> str:
    """Return the text as HTML, with a mark around each span."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        start, end = max(start, done), max(end, done)  # a plugin's steps may overlap
        pieces += [escape(text[done:start]), f"<mark>{escape(text[start:end])}</mark>"]
        done = end
    return "".join([*pieces, escape(text[done:])])
