"""GLUE's single-sentence tasks (Wang et al., 2019). The test split is GLUE's `dev`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fedcore.core.data_files import first_file
from fedcore.core.dataset import Dataset, Shuffler, Split
from fedcore.data import archives, formats
from fedcore.util.arrays import Array

_FILES = ("train.tsv", "dev.tsv")


@dataclass(frozen=True)
class Glue(Dataset):
    modality, protocol, shape, classes = "text", "pfl", (), 2
    addresses = ("https://dl.fbaipublicfiles.com/glue/data/",)
    columns: ClassVar[tuple[int, int]]  # of the sentence and of the label
    header: ClassVar[int]  # the number of lines before the first sample

    def find_in(self, folder: Path) -> list[Path] | None:
        for inner in (folder, *(place / self.title for place in self.places_in(folder))):
            if all((inner / name).is_file() for name in _FILES):
                return [inner / name for name in _FILES]
        archive = first_file(folder / f"{self.title}.zip")
        return [archive] if archive else None

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        return self._split(files[0], _FILES[0]), self._split(files[-1], _FILES[1])

    def _split(self, path: Path, name: str) -> Split:
        with formats.reading(path):
            lines = archives.read_member(path, name).splitlines()[self.header :]
            rows = [line.split(b"\t") for line in lines if line.strip()]
            sentences, labels = ([row[column].strip() for row in rows] for column in self.columns)
            return Split(np.array(sentences), np.array([int(label) for label in labels]))

    def pools(self, labels: Array, trained: int, random: Shuffler) -> list[Array]:
        validation, train, test = np.split(np.arange(len(labels)), [trained // 5, trained])
        return [train, validation, test]


@dataclass(frozen=True)
class Cola(Glue):
    """Whether a sentence is grammatical (Warstadt, Singh and Bowman)."""

    name, title = "cola", "CoLA"
    sizes, columns, header = (8551, 1043), (3, 1), 0
    checksums: ClassVar[dict[str, Any]] = {"CoLA.zip": None}


@dataclass(frozen=True)
class Sst2(Glue):
    """The sentiment of phrases from film reviews (Socher et al.)."""

    name, title = "sst-2", "SST-2"
    sizes, columns, header = (67_349, 872), (0, 1), 1
    checksums: ClassVar[dict[str, Any]] = {"SST-2.zip": "9f81648d4199384278b86e315dac217c"}
