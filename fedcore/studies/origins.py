"""Which preset and which narrowing made each table and figure."""

from collections import defaultdict
from collections.abc import Iterable

from fedcore.studies import paths
from fedcore.util.files import write_text

UNRECORDED = "named in its caption"  # of an output that is older than these records


def origin_in_words(preset: str, narrowed: str) -> str:
    return f"{preset}, narrowed to {narrowed}" if narrowed else preset


def record(output: str, origin: str, caption: str = "") -> None:
    if caption:
        write_text(paths.caption(output), caption)
    write_text(paths.origin(output), origin)


def of(output: str) -> str:
    """A table or figure goes without its suffix, as in `tables/byzantine`."""
    path = paths.origin(output)
    return path.read_text(encoding="utf-8") if path.exists() else UNRECORDED


def grouped(outputs: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for output in dict.fromkeys(outputs):
        groups[of(output)].append(output)
    return dict(groups)


def report_lines(outputs: Iterable[str]) -> list[str]:
    """What a report of these outputs says first."""
    groups = grouped(outputs)
    if len(groups) < 2:
        return [f"Everything here was made by the preset {origin}." for origin in groups]
    return [
        "This report mixes outputs of different presets or narrowings. To have one only, build "
        "`all` with it first.",
        *(f"Preset {origin}: {', '.join(names)}." for origin, names in groups.items()),
    ]


def replacement_lines(before: dict[str, list[str]]) -> list[str]:
    """Of the outputs that were grouped `before`, those that now have another origin."""
    lines = []
    for old, outputs in before.items():
        for new, changed in grouped(outputs).items():
            if old not in (new, UNRECORDED):
                lines.append(
                    f"note: {', '.join(changed)} showed the preset {old}, and now {new}. No run "
                    "is lost, so the earlier command builds them again without training."
                )
    return lines
