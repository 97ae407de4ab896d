"""Estimates how wide text is in LaTeX's default font, so that a table can be laid out to fit."""

import re
import textwrap
from typing import NamedTuple

from fedcore.report import escaping


class FontSize(NamedTuple):
    command: str
    em: float  # in points; Computer Modern's smaller sizes are wider for their height
    line: float


SMALL = FontSize(r"\small", 9.25, 11)
FOOTNOTE = FontSize(r"\footnotesize", 8.5, 9.5)
SCRIPT = FontSize(r"\scriptsize", 7.97, 8)

_BY_WIDTH = {  # in ems
    0.28: "il.,:;!'[]|",
    0.34: " -fj",
    0.39: "rst()I",
    0.45: "cez",
    0.56: "bdhknpquvxyS",
    0.76: "wABCDEFGHKLNOPQRTUVXYZ+=<>&#",
    0.92: "mM%",
    1.03: "W",
}
_WIDTHS = {letter: width for width, letters in _BY_WIDTH.items() for letter in letters}
_BOLD = 1.16
_GROUP = re.compile(r"\\textbf\{|\{\\scriptsize|[{}]|\\[A-Za-z]+ ?|\\.|.")
_MATHS = re.compile(r"(?<!\\)\$(.*?)(?<!\\)\$")


def width_of(tex: str, size: FontSize) -> float:
    """Return the width in points of a line of marked-up text."""
    tex = re.sub(r"\\raisebox\{[^}]*\}", "", tex)
    # A symbol counts as a wide letter, and an operator takes the space around it too.
    tex = _MATHS.sub(lambda m: "+" * len(re.findall(r"\\[A-Za-z]+|[^{}^_ ]", m[1])), tex)
    ems, width = [size.em], 0.0
    for token in _GROUP.findall(tex):
        if token == "}":
            ems.pop()
        elif token in ("{", r"\textbf{", r"{\scriptsize"):
            ems.append({"{": ems[-1], r"\textbf{": _BOLD * ems[-1]}.get(token, SCRIPT.em))
        elif token == r"\,":
            width += ems[-1] / 6
        elif not re.fullmatch(r"\\(underline|textit) ?", token):
            width += ems[-1] * (0.8 if len(token) > 1 else _WIDTHS.get(token, 0.5))
    return width


def wrapped(text: str, most: float, size: FontSize) -> list[str]:
    """Escape the text, and break it into lines that are at most about this many points wide."""
    if escaping.has_maths(text):  # which must stay in one piece
        return [escaping.tex(text)]
    lines = [escaping.tex(text)]
    for letters in range(min(len(text), int(most / 2)), 5, -1):
        if max(width_of(line, size) for line in lines) <= most:
            break
        glued = re.sub(r" (?=[↑↓=])|(?<==) ", "\0", text)  # an arrow or a value stays with its word
        pieces = textwrap.wrap(
            glued, letters, break_long_words=len(max(glued.split(), key=len)) > 24
        )
        lines = [escaping.tex(piece.replace("\0", " ")) for piece in pieces]
    return lines
