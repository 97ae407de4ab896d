"""Escapes text, such as a user's names, so that no output format reads it as markup."""

import re
import unicodedata
from collections.abc import Callable
from html import escape

import pandas as pd


def _greek_command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return name.title() if letter.isupper() else name.lower()


_MATHS = {
    **{letter: _greek_command(letter) for letter in "αβγδζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"},
    **{"ε": "varepsilon", "µ": "mu"},
    **{"±": "pm", "≥": "geq", "≤": "leq", "↑": "uparrow", "↓": "downarrow", "→": "rightarrow"},
    **{"≈": "approx", "∞": "infty", "≠": "neq", "×": "times", "·": "cdot"},
}
_TEX = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    **{symbol: f"$\\{name}$" for symbol, name in _MATHS.items()},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},  # or a row's end would take it as an option
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "–": "--", "—": "---", "−": "$-$", "`": r"\`{}"},
    "\0": "{}",
    **{"‘": "`", "’": "'", "“": "``", "”": "''", "…": r"\dots{}", '"': r"\texttt{\char34}"},
}
_TEX_LETTERS = "ßæÆœŒøØłŁı°§£¡¿"
_TEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENT_COMMANDS = dict(zip(_TEX_ACCENTS, "`'^~=u.\"rHvc", strict=True))


# These enclose the maths that a study asks for. No file in UTF-8 can hold them, so no name can.
MATHS_START, MATHS_END = "\ud800", "\ud801"


def with_maths(text: str) -> str:
    """Mark what stands between dollar signs as maths. A sign after a backslash stays a sign."""
    marked = re.sub(r"(?<!\\)\$(.+?)(?<!\\)\$", rf"{MATHS_START}\1{MATHS_END}", text)
    return _by_part(
        marked, lambda part: part.replace(r"\$", "$"), f"{MATHS_START}%s{MATHS_END}".__mod__
    )


def has_maths(text: str) -> bool:
    return MATHS_START in text


def without_marks(text: str) -> str:
    return _by_part(text, str, _in_dollars)


def _by_part(text: str, of_text: Callable[[str], str], of_maths: Callable[[str], str]) -> str:
    parts = re.split(f"[{MATHS_START}{MATHS_END}]", text)
    return "".join(of_maths(part) if k % 2 else of_text(part) for k, part in enumerate(parts))


def _in_dollars(maths: str) -> str:
    return f"${maths}$"


def tex(text: str) -> str:
    """Escape text for pdflatex. A character that it cannot print becomes its code point."""
    return _by_part(text, _tex_text, _in_dollars)


def _tex_text(text: str) -> str:
    text = _one_line(text).replace("--", "-\0-")  # the null becomes {}, which prevents a dash
    return "".join(map(_tex_letter, unicodedata.normalize("NFC", text)))


def _tex_letter(letter: str) -> str:
    if letter in _TEX or letter in _TEX_LETTERS or " " <= letter <= "~":
        return _TEX.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENT_COMMANDS:
        return f"\\{_ACCENT_COMMANDS[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(letter):04X}{{]}}"


def html(text: str) -> str:
    return escape(without_marks(text))


def for_matplotlib(text: str) -> str:
    return _by_part(text, lambda part: part.replace("$", r"\$"), _in_dollars)


def markdown(text: str) -> str:
    def maths(part: str) -> str:
        return _in_dollars(part.replace("|", r"\vert ").replace("<", r"\lt "))

    return _by_part(text, _markdown_text, maths)


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_|\[\]$~#])", r"\\\1", escape(_one_line(text), quote=False))


def csv(frame: pd.DataFrame) -> str:
    """Return CSV text, with an apostrophe before any text that a spreadsheet would run."""

    def guarded(cell: object) -> object:
        if isinstance(cell, str) and re.match(r"[=+@\t\r]|-(?![\d.]+$)", cell):
            return f"'{cell}"
        return cell

    return frame.map(guarded).rename(columns=guarded).to_csv(index=False)


def _one_line(text: str) -> str:
    return re.sub(r"\s*[\r\n\t]\s*", " ", text)
