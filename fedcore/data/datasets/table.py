"""A user's tables: a row for each sample, with a label and perhaps a client."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from fedcore.data import folders
from fedcore.data.datasets.examples import Examples, Origin
from fedcore.data.datasets.own import InOrderOfIds, Side, UserPath, with_size
from fedcore.data.numbers import DECIMAL_MARKS, parse_numbers
from fedcore.data.site_files import SiteFile, site_files
from fedcore.data.table_columns import MISSING, ColumnReader, distinct, looked_up
from fedcore.data.table_encoder import Column
from fedcore.data.table_reader import TableFile, read_table
from fedcore.data.text_files import plain_name, plain_value
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.grouping import grouped
from fedcore.util.options import Name, Names

# Workbooks are listed so that they are refused, and no client is left out unnoticed.
SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat", ".tab", ".parquet", ".xlsx", ".xls", ".ods")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_EXACT_BELOW = 2**53  # larger whole numbers may share a float


@dataclass(frozen=True)
class Table(InOrderOfIds):
    """A CSV, TSV or Parquet file, or a folder with one for each client.

    Every column that no option names is an input.
    """

    name, aliases = "table", ("csv", "tsv", "parquet")

    path: UserPath
    label: Name | Annotated[tuple[Name, ...], Field(min_length=1)]  # several for multi-label
    client: Name | None = None
    text: Name | None = None  # the one input, for a text model
    test: UserPath | None = None  # a second table or folder of the same form
    ignore: Names = ()
    categorical: Names = ()  # columns of codes that look like numbers
    missing: Names = ()  # more spellings of a missing value
    not_missing: Names = ()  # usual spellings of one that are values here
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None  # detected unless given
    columns: Names = ()  # the names of all columns, for files without a header
    percent: Literal["fraction", "number"] | None = None  # whether 5% is 0.05 or 5
    image: Name | None = None  # the one input: a column of file names in the folder `images`
    images: UserPath | None = None
    size: Side | None = None  # of those images: the model's unless given, or else 32

    @property
    def label_columns(self) -> list[str]:
        return list(map(plain_name, [self.label] if isinstance(self.label, str) else self.label))

    @property
    def full_title(self) -> str:
        label = self.label if isinstance(self.label, str) else f"{len(self.label)} labels"
        return f"{Path(self.path).stem} ({label})"

    def settled(self, size: int | None) -> Self:
        return with_size(self, size) if self.image else self

    def files(self) -> list[Path]:
        return [Path(name) for name in (self.path, self.test, self.images) if name]

    def load(self) -> Examples:
        self._check_options()
        sites, notes = site_files(Path(self.path), SUFFIXES)
        if self.test:
            tested, more_notes = site_files(Path(self.test), SUFFIXES)
            sites, notes = sites + [s._replace(is_test=True) for s in tested], notes + more_notes
        files = [self.read_file(site.path, self.label_columns[0]) for site in sites]
        reader = self.reader_of(files)
        for index, file in enumerate(files):
            notes += self._footnotes(file)
            with located(file.path):
                self._require_columns(file, files[0])
                reader.kept[index] = self._labelled_rows(file, reader)
        origins = [
            Origin(str(file.path), file.cells.index.to_numpy()[kept])
            for file, kept in zip(files, reader.kept, strict=True)
        ]
        counts = [len(origin.lines) for origin in origins]
        test = np.repeat([site.is_test for site in sites], counts)
        unused = {*self.label_columns, *map(plain_name, [*self.ignore, self.client or ""])}
        names = [name for name in sorted(files[0].cells) if name not in unused]
        clients = self._clients(reader, sites, counts)
        inputs, columns = self._inputs(reader, names)
        labels = self._labels(reader)
        encodings = dict.fromkeys(file.encoding for file in files if file.encoding)
        return Examples(
            inputs,
            labels,
            clients,
            test if test.any() else None,
            columns=columns,
            notes=notes + reader.notes,
            encoding=" and ".join(encodings),
            label_names=self.label_columns,
            origins=origins,
        )

    def read_file(self, path: Path, key: str) -> TableFile:
        """Read one file, whose header has the column `key` unless `columns` is given."""
        single = [*self.label_columns, self.client, self.text, self.image]
        unique = {plain_name(name) for name in single if name}
        return read_table(path, key, self.encoding, self.columns, unique)

    def reader_of(self, files: Sequence[TableFile]) -> ColumnReader:
        missing = MISSING.union(map(str.lower, self.missing)) - set(
            map(str.lower, self.not_missing)
        )
        return ColumnReader(files, missing, self.decimal, self.percent)

    def _check_options(self) -> None:
        if (len(self.label_columns) > 1) != (self.task == "multi-label"):
            raise UserError(
                "dataset.label: `task: multi-label` takes a list with a column for each label, "
                "and any other task one column; change one of the two"
            )
        if bool(self.image) != bool(self.images):
            raise UserError(
                "dataset.image: it names the column of file names, and `dataset.images` their "
                "folder; give both"
            )
        unused = {*self.label_columns, *map(plain_name, self.ignore)}
        if self.client and plain_name(self.client) in unused:
            raise UserError("dataset.client: it is the label or is ignored; name another")

    def _require_columns(self, file: TableFile, first: TableFile) -> None:
        for key in ("label", "client", "text", "image", "ignore", "categorical"):
            given = getattr(self, key) or ()
            for name in map(plain_name, [given] if isinstance(given, str) else given):
                # Some clients' files may lack a column that is ignored anyway.
                if name not in file.cells and not (key == "ignore" and Path(self.path).is_dir()):
                    hint = suggest(name, file.cells.columns)
                    raise UserError(f"dataset.{key}: there is no column '{name}'; {hint}")
        if unmatched := (set(file.cells) ^ set(first.cells)) - set(map(plain_name, self.ignore)):
            raise UserError(
                f"only one of this table and {first.path} has the column '{min(unmatched)}'; "
                "give both the same columns"
            )

    def _labelled_rows(self, file: TableFile, reader: ColumnReader) -> Array:
        """Return a mask of the file's rows that have a label, and note how many have none."""
        kept, spellings = np.ones(len(file.cells), bool), set[str]()
        for name in self.label_columns:
            cells = file.cells[name]
            is_missing = reader.is_missing(cells)
            spellings |= set(cells[is_missing].unique()) - {""}
            kept &= ~is_missing
            if is_missing.all():
                raise UserError(f"no row has a value for '{name}'; check the file")
            if spellings and cells[~is_missing].nunique() == 1 and not Path(self.path).is_dir():
                raise UserError(
                    f"the label '{min(spellings)}' reads as missing; "
                    "list it in `dataset.not_missing`"
                )
        if not kept.any():
            raise UserError("no row has a value for every label; check the file")
        last = np.flatnonzero(kept)[-1]
        for name, cell in file.cells.iloc[last].items():
            if _TOTAL.fullmatch(cell) and (file.cells[name] == cell).sum() == 1:
                raise UserError(f"line {file.cells.index[last]} looks like a total; remove it")
        if not kept.all():
            hint = f" ({', '.join(sorted(spellings))}; see `not_missing`)" if spellings else ""
            reader.notes.append(
                f"Rows without a label{hint} are left out of {file.path.name}: {(~kept).sum()}."
            )
        return kept

    def _footnotes(self, file: TableFile) -> list[str]:
        if not file.encoding or self.encoding or file.encoding.startswith(("ascii", "utf")):
            return file.notes
        guess = f"{file.path.name} is not UTF-8 and is read as {file.encoding}; see `encoding`."
        return [guess, *file.notes]

    def _clients(
        self, reader: ColumnReader, sites: list[SiteFile], counts: list[int]
    ) -> list[str] | None:
        """Return each row's client: that of the column `client`, or else that of its file."""
        if not self.client:
            if not any(site.client for site in sites):
                return None
            return np.repeat(np.array([site.client for site in sites], object), counts).tolist()
        pieces = reader.pieces(plain_name(self.client))
        for site, cells in zip(sites, pieces, strict=True):
            for line in cells.index[cells == ""]:
                raise UserError(
                    f"{site.path}: line {line} has no '{self.client}'; fill it in or remove the row"
                )
        client_of = reader.merged(pieces, str)
        for alike in grouped(sorted(set(client_of.values())), plain_value).values():
            if alike[1:]:
                reader.notes.append(f"'{alike[0]}' and '{alike[1]}' count as two clients.")
                break
        return looked_up(pieces, client_of).tolist()

    def single_input(self, reader: ColumnReader) -> Any:
        """Return the texts or the images of a table that has such a column as its only input."""
        pieces = reader.pieces(plain_name(self.text or self.image or ""))
        texts = [text for cells in pieces for text in cells.tolist()]
        if self.text:
            return texts
        return folders.images_named(Path(self.images or ""), texts, self.size or 32)

    def _inputs(self, reader: ColumnReader, names: list[str]) -> tuple[Any, list[Column]]:
        if self.text or self.image:
            return self.single_input(reader), []
        if not names:
            raise UserError(f"{self.path}: no column is left to learn from; add one")
        values, columns = reader.values(names, set(map(plain_name, self.categorical)))
        constant = [k for k in range(len(names)) if (values[:, k] == values[0, k]).all()]
        if constant:
            listed = ", ".join(f"'{names[k]}'" for k in constant[:5])
            reader.notes.append(f"Columns with one value in every row are left out: {listed}.")
        # The encoder drops a constant number itself, and such tables keep their runs' names.
        kept = [k for k in range(len(names)) if k not in constant or columns[k][1] is None]
        if not kept:
            raise UserError(f"{self.path}: no column varies; add one that does")
        return values[:, kept] if len(kept) < len(names) else values, [columns[k] for k in kept]

    def _labels(self, reader: ColumnReader) -> Any:
        names = self.label_columns
        if self.task == "regression":
            return reader.values(names, numeric=names)[0][:, 0]
        by_column = []
        for pieces in map(reader.pieces, names):
            numbers = _as_numbers(distinct(pieces))
            label_of = reader.merged(pieces, numbers.__getitem__ if numbers else plain_value)
            by_column.append(looked_up(pieces, label_of).tolist())
        return by_column[0] if len(names) == 1 else np.array(by_column, object).T


def _as_numbers(texts: Collection[str]) -> dict[str, Any]:
    """Return the labels' values if every label is a number, so that 10 sorts after 2."""
    for numbers in parse_numbers(texts, DECIMAL_MARKS).values():
        if all(abs(number or 0) < _EXACT_BELOW for number in numbers.values()):
            return numbers
    return {}
