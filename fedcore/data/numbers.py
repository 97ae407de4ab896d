"""Numbers as tables spell them, with either decimal mark."""

import re
from collections.abc import Iterable

MARKS = ".,"
_DECORATION = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")
_SIGNED = re.compile(r"\((.*)\)|[-−–](.*)|(.*\d)-")
_GROUPING = " '’\u00a0\u202f\u2009"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+"
    return re.compile(rf"(?=[{mark}]?\d)({whole})?([{mark}]\d*)?([eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def number(text: str, mark: str) -> float | None:
    sign, text = 1, _DECORATION.sub("", text.removeprefix("+"))
    if signed := _SIGNED.fullmatch(text):
        sign, text = -1, _DECORATION.sub("", signed[1] or signed[2] or signed[3] or "")
    if not (parts := _PATTERNS[mark].fullmatch(text)):
        return None
    whole, fraction, power = (part or "" for part in parts.groups())
    value = float(f"{re.sub(r'[^0-9]', '', whole) or 0}.{fraction[1:]}{power}")
    return sign * value + 0.0 if value < float("inf") else None


def readings(texts: Iterable[str], marks: str) -> dict[str, dict[str, float]]:
    """For each mark under which all the texts are numbers, their values."""
    found: dict[str, dict[str, float]] = {mark: {} for mark in marks}
    for text in texts:
        for mark in list(found):
            if (value := number(text, mark)) is None:
                del found[mark]
            else:
                found[mark][text] = value
    return found
