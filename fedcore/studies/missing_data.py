"""Records data that cannot be downloaded, so that the runs on other data can go on.

The download's job still succeeds. Its listing then holds advice in place of the files' names.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fedcore.util.files import write_text

_MARK = "# Missing: "


class Missing(NamedTuple):
    title: str
    advice: str


def record(listing: Path, missing: Missing) -> None:
    write_text(listing, f"{_MARK}{missing.title}\n{missing.advice}\n")


def among(listings: Iterable[Path]) -> list[Missing]:
    """Return the missing data that these listings record."""
    found = []
    for listing in sorted(set(listings)):
        text = listing.read_text(encoding="utf-8") if listing.exists() else ""
        if text.startswith(_MARK):
            title, _, advice = text.removeprefix(_MARK).partition("\n")
            found.append(Missing(title, advice.strip()))
    return found


def advice_lines(listings: Iterable[Path]) -> list[str]:
    if not (missing := among(listings)):
        return []
    return [
        f"\nMissing data: {', '.join(each.title for each in missing)}. Only the runs that need it "
        "are left out. Fetch it as follows, and the same command will fill in their cells.",
        *(f"- {each.advice}" for each in missing),
    ]
