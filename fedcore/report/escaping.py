"""Users' names as plain text in each format."""

import html
import re
import unicodedata

import pandas as pd

_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
}
_GREEK = {letter: name.title() if letter.isupper() else name for letter, name in _GREEK.items()}
_MATHS = _GREEK | {
    **{"ε": "varepsilon", "µ": "mu"},
    **{"±": "pm", "≥": "geq", "≤": "leq", "↑": "uparrow", "↓": "downarrow", "→": "rightarrow"},
    **{"≈": "approx", "∞": "infty", "≠": "neq", "×": "times", "·": "cdot"},
}
_TEX = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    **{symbol: f"$\\{name}$" for symbol, name in _MATHS.items()},
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},  # or a row's end would take it as an option
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "–": "--", "—": "---", "−": "$-$", "`": r"{}`"},
    **{"‘": "`", "’": "'", "“": "``", "”": "''", "…": r"\dots{}", '"': r"\texttt{\char34}"},
}
_TEX_LETTERS = "ßæÆœŒøØłŁı°§£¡¿"
_TEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENT_COMMANDS = dict(zip(_TEX_ACCENTS, "`'^~=u.\"rHvc", strict=True))


def tex(text: str) -> str:
    """What plain pdflatex has no glyph for is printed as its code point."""
    letters = map(_tex_letter, unicodedata.normalize("NFC", _one_line(text).replace("--", "-\0-")))
    return "".join(letters)


def _tex_letter(letter: str) -> str:
    if letter == "\0":
        return "{}"
    if letter in _TEX or letter in _TEX_LETTERS or " " <= letter <= "~":
        return _TEX.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENT_COMMANDS:
        return f"\\{_ACCENT_COMMANDS[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(letter):04X}{{]}}"


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_|\[\]$~#])", r"\\\1", html.escape(_one_line(text), quote=False))


def csv(frame: pd.DataFrame) -> str:
    """A text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def inert(cell: object) -> object:
        return (
            f"'{cell}"
            if isinstance(cell, str) and re.match(r"[=+@\t\r]|-(?![\d.]+$)", cell)
            else cell
        )

    return frame.map(inert).rename(columns=inert).to_csv(index=False)


def _one_line(text: str) -> str:
    return re.sub(r"\s*[\r\n\t]\s*", " ", text)
