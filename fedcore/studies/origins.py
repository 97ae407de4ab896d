"""Which preset and which narrowing made each table and figure."""

import functools
import re
from collections.abc import Iterable

from fedcore.studies import manifests, paths
from fedcore.util.files import slug, write_text
from fedcore.util.grouping import grouped

UNRECORDED = "named in its caption"  # of an output that is older than these records


def origin_in_words(preset: str, narrowed: str) -> str:
    return f"{preset}, narrowed to {narrowed}" if narrowed else preset


def record(output: str, origin: str, caption: str = "") -> None:
    if caption:
        write_text(paths.caption(output), caption)
    write_text(paths.origin(output), origin)


def of(output: str) -> str:
    """Return the origin of a table or figure, named without its suffix: `tables/byzantine`."""
    path = paths.origin(output)
    return path.read_text(encoding="utf-8") if path.exists() else UNRECORDED


def report_lines(outputs: Iterable[str]) -> list[str]:
    """Return the report's opening sentences, which say what made these outputs."""
    groups = grouped(dict.fromkeys(outputs), of)
    if len(groups) < 2:
        return [f"Everything here was made by the preset {origin}." for origin in groups]
    return [
        "This report mixes outputs of different presets or narrowings. To have one only, build "
        "`all` with it first.",
        *(f"Preset {origin}: {', '.join(names)}." for origin, names in groups.items()),
    ]


def findings(studies: Iterable[str]) -> list[tuple[str, str]]:
    """Return the title and the finding of each of these studies that has a table."""
    built = [study for study in studies if paths.finding(study).exists()]
    return [(title_of(s), paths.finding(s).read_text(encoding="utf-8")) for s in built]


@functools.cache
def title_of(study: str) -> str:
    """Return the study's heading in the report."""
    title = manifests.as_built(study).get("title", study.capitalize())
    # Snakemake reads braces as wildcards, and makes a link's name of a heading.
    plain = " ".join(re.sub(r"[^\w ,.()+-]|_", " ", title).split())
    return plain or slug(study)


def replacement_lines(before: dict[str, list[str]]) -> list[str]:
    """Return a note for the outputs whose origin has changed since they were grouped `before`."""
    lines = []
    for old, outputs in before.items():
        for new, changed in grouped(outputs, of).items():
            if old not in (new, UNRECORDED):
                lines.append(
                    f"note: {', '.join(changed)} showed the preset {old}, and now {new}. No run "
                    "is lost, so the earlier command builds them again without training."
                )
    return lines
