"""Writes a table as a web page, in which a click on a cell shows the runs behind it."""

import json
from html import escape
from typing import Any

from fedcore.report import escaping
from fedcore.report.table import Table
from fedcore.report.text_table import Style, TextPanel, TextTable, as_text, header_rows

_STYLE = Style(
    escaping.html,
    "<b>%s</b>",
    "<u>%s</u>",
    "<small> ± %s</small>",
    "<sup>%s</sup>",
    "<small> %s</small>",
)
CSS = """<style>
.fedcore { font: 14px/1.4 sans-serif; max-width: 80em; overflow-x: auto }
.fedcore table { border-collapse: collapse; border-block: 2px solid; white-space: nowrap }
.fedcore th, .fedcore td { padding: .25em .7em; text-align: right }
.fedcore thead th { text-align: center; border-bottom: 1px solid }
.fedcore tbody th { text-align: left; font-weight: normal }
.fedcore .own { background: #eee }
.fedcore td[data-runs] { cursor: pointer }
.fedcore td[data-runs]:hover, .fedcore td[data-runs]:focus { background: #def }
.fedcore dialog { width: min(60em, 90vw) }
.fedcore pre { white-space: pre-wrap; background: #f6f6f6; padding: .5em }
</style>"""
# It writes text nodes only, so nothing in a run's record can become markup.
_SCRIPT = """<script>
(() => {
  const page = document.currentScript.parentElement, dialog = page.querySelector("dialog");
  const runs = JSON.parse(page.querySelector("script[type='application/json']").textContent);
  const add = (parent, tag, text) =>
    parent.appendChild(Object.assign(document.createElement(tag), {textContent: text}));
  const show = cell => {
    const list = dialog.querySelector("div");
    list.replaceChildren();
    for (const run of cell.dataset.runs.split(" ").map(number => runs[number])) {
      add(list, "h4", run.name);
      add(list, "p", run.summary);
      const warnings = add(list, "ul", "");
      for (const warning of run.warnings) add(warnings, "li", warning);
      const details = add(list, "details", "");
      details.open = list.querySelectorAll("details").length == 1;
      add(details, "summary", "Spec");
      add(details, "pre", Object.entries(run.spec).map(
        ([key, value]) => `${key}: ${JSON.stringify(value, null, " ").replace(/\\n */g, " ")}`
      ).join("\\n"));
    }
    dialog.showModal();
  };
  for (const cell of page.querySelectorAll("td[data-runs]")) {
    cell.onclick = () => show(cell);
    cell.onkeyup = event => event.key == "Enter" && show(cell);
  }
})();
</script>"""
_DIALOG = '<dialog><form method="dialog"><button>Close</button></form><div></div></dialog>'


def html(table: Table | TextTable, manifest: dict[str, Any] | None = None) -> str:
    """With a study's manifest, the cells lead to their runs."""
    table, records = as_text(table), (manifest or {}).get("records", {})
    numbers = {run: str(number) for number, run in enumerate(records)}
    lines = ['<!DOCTYPE html><meta charset="utf-8">', CSS, '<div class="fedcore">']
    if records:
        lines.append("<p>Click on a number to see its runs, specs, warnings and commit.</p>")
    for panel in table.panels(_STYLE):
        lines += _panel(table, panel, numbers)
    lines.append(f"<p><small>{escaping.html(' '.join(table.notes))}</small></p>")
    if manifest and records:
        runs = [_run(run, record, manifest["notes"][run]) for run, record in records.items()]
        data = json.dumps(runs, separators=(",", ":")).replace("<", "\\u003c")
        lines += [_DIALOG, f'<script type="application/json">{data}</script>', _SCRIPT]
    return "\n".join([*lines, "</div>\n"])


def _panel(table: TextTable, panel: TextPanel, numbers: dict[str, str]) -> list[str]:
    lines = [f"<h3>{escaping.html(panel.heading)}</h3><p>{escaping.html(panel.caption)}</p>"]
    lines.append("<table><thead>")
    levels = header_rows(panel.columns)
    for level in levels:
        corner = escape(table.row_title) if level is levels[-1] else ""
        spans = "".join(f'<th colspan="{n}">{escaping.html(label)}</th>' for label, n in level)
        lines.append(f"<tr><th>{corner}</th>{spans}</tr>")
    lines.append("</thead><tbody>")
    for block, rows in panel.blocks:
        if block:
            lines.append(f"<tr><th><i>{escaping.html(', '.join(block))}</i></th></tr>")
        for row in rows:
            label, *cells = panel.cells[row]
            is_own = panel.row_label(row, _STYLE)[0] in panel.marked
            line = f'<tr class="own"><th>{label}</th>' if is_own else f"<tr><th>{label}</th>"
            for place, cell in enumerate(cells):
                own = " ".join(numbers[r] for r in panel.runs.get((row, place), ()) if r in numbers)
                line += (
                    f'<td tabindex="0" data-runs="{own}">{cell}</td>' if own else f"<td>{cell}</td>"
                )
            lines.append(f"{line}</tr>")
    return [*lines, f"</tbody></table><p><small>{' '.join(panel.notes)}</small></p>"]


def _run(name: str, record: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    code = f"commit {record['commit']}" if record["commit"] else "an installed copy with no commit"
    summary = (
        f"Seed {record['spec']['seed']}, {record['status']} after {record['rounds']} rounds and "
        f"{record['seconds']:.1f} s on {record['hardware']}, with fedcore {record['version']} "
        f"from {code}. Its files are in results/runs/{name}/."
    )
    return {"name": name, "summary": summary, "warnings": warnings, "spec": record["spec"]}
