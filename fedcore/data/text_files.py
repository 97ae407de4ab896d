"""Turns a file's bytes into text, and cells and headings into forms that can be compared."""

import re
import unicodedata
from pathlib import Path

from fedcore.data import archives
from fedcore.util.errors import UserError
from fedcore.util.limits import MOST_TABLE_BYTES

# A table has too few words to tell code pages apart: with more, "Zürich" is often read as Russian.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# No Western language has whole words of accented letters, but Cyrillic or Greek reads as such.
_FOREIGN_WORD = re.compile(rb"(?<![A-Za-z\xc0-\xff])[\xc0-\xff]{3,}(?![A-Za-z\xc0-\xff])")
_ADVICE = "save it as UTF-8, or set `dataset.encoding`"
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a\0"))
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # to their ASCII forms


def content_of(path: Path) -> bytes:
    """Return the file's bytes, decompressed, unless they are too many."""
    content = b"" if path.stat().st_size > MOST_TABLE_BYTES else archives.decompressed(path)
    if max(path.stat().st_size, len(content)) > MOST_TABLE_BYTES:
        raise UserError(
            f"it is over {MOST_TABLE_BYTES >> 30} GB; keep fewer rows, or save its arrays as .npz"
        )
    return content


def detect_encoding(content: bytes) -> str:
    import chardet

    encoding = chardet.detect(
        content, max_bytes=MOST_TABLE_BYTES, include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
    if encoding is None:
        raise UserError(f"it does not look like text; {_ADVICE}")
    if encoding == "cp1252" and (word := _FOREIGN_WORD.search(content)):
        line = content.count(b"\n", 0, word.start()) + 1
        raise UserError(
            f"line {line} reads as '{word[0].decode(encoding)}', so the file is neither UTF-8 nor "
            f"Western European; {_ADVICE}, such as cp1251 for Cyrillic"
        )
    return encoding


def decode(content: bytes, encoding: str | None) -> str:
    """Return the text. The encoding is detected unless it is given."""
    encoding = encoding or detect_encoding(content)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"dataset.encoding: unknown name '{encoding}'; try utf-8") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"line {line} is not {encoding}; {_ADVICE}") from None


def clean(cell: str) -> str:
    """Return a cell without invisible characters, outer spaces and Excel's `="..."` wrapper."""
    if not cell.isascii() or not cell.isprintable():
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE).translate(_FULL_WIDTH)
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def plain_name(name: str) -> str:
    """Return a column's name in lower case, with single spaces between its words."""
    return re.sub(r"[\s_-]+", " ", clean(name)).strip().casefold()


def plain_value(cell: str) -> str:
    """Return the text without the differences of case, spacing and a final period."""
    return " ".join(cell.casefold().split()).removesuffix(".")


def whole_code(text: str) -> str:
    """Return `1` for `1.0`, which is how programs write a code once its column has a gap."""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", text)


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Return a key that sorts names as people do, so that `site 2` comes before `site 10`."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
