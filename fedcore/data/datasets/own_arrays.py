"""A user's NumPy archives: one for all clients, or a folder with one for each."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedcore.core.component import squash
from fedcore.data import archives, formats
from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.inputs import TreatAs
from fedcore.data.datasets.own import AtPath, InOrderOfIds
from fedcore.data.site_files import site_files, split_named
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, suggest
from fedcore.util.options import Name

_USUAL_NAMES = {
    "inputs": ("x", "inputs", "images", "features", "data"),
    "label": ("y", "labels", "label", "targets", "target"),
    "client": (),
}
_SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Npz(AtPath, InOrderOfIds):
    """A NumPy archive with arrays such as `x` and `y`, perhaps split as in `x_train`, `x_test`."""

    name = "npz"

    inputs: Name | None = None  # the arrays' names, if they are not the usual ones
    label: Name | None = None
    client: Name | None = None
    treat_as: TreatAs | None = None

    def load(self) -> Examples:
        sites, notes = site_files(Path(self.path), [".npz"])
        inputs, labels, clients, test = [], [], list[Any](), list[bool]()
        for site in sites:
            arrays = read_arrays(site.path)
            own = {key: self.take(key, arrays, site.path) for key in ("inputs", "label")}
            own["client"] = self.take("client", arrays, site.path) if self.client else {}
            splits = [split for split in own["inputs"] if split in own["label"]]
            if "test" in own["inputs"] and "test" not in splits:
                raise UserError(f"{site.path}: its test inputs have no labels; add them")
            unused = [*arrays, *(f"{each} inputs" for each in own["inputs"] if each not in splits)]
            if unused:
                notes.append(f"These arrays are not used: {', '.join(unused)}.")
            for split in splits:
                with formats.reading(site.path):
                    count = len(own["inputs"][split])
                    inputs.append(own["inputs"][split])
                    labels.append(own["label"][split])
                    ids = own["client"][split].ravel() if self.client else [site.client] * count
                    clients += np.asarray(ids).tolist()
                # Validation samples are the test if there is no other, and otherwise train.
                test += [site.is_test or split == splits[-1] != "train"] * count
        with formats.reading(Path(self.path)):
            return Examples(
                np.concatenate(inputs),
                np.concatenate(labels),
                clients if self.client or any(clients) else None,
                test if any(test) else None,
                notes=list(dict.fromkeys(notes)),
            )

    def take(
        self, key: str, arrays: dict[str, Array], path: Path, needs_training: bool = True
    ) -> dict[str, Array]:
        """Remove the array that this option names from `arrays`, and return its part by split."""
        names = self.names_for(key, arrays)
        if not names or (needs_training and "train" not in names):
            advice = suggest(getattr(self, key) or "", arrays)
            raise UserError(f"{path}: found no array for `dataset.{key}`; {advice}")
        return {split: arrays.pop(name) for split, name in names.items()}

    def names_for(self, key: str, arrays: dict[str, Array]) -> dict[str, str]:
        """Return, by split, the names of the arrays that this option stands for."""
        given = getattr(self, key)
        for word in map(re.escape, [squash(given)] if given else _USUAL_NAMES[key]):
            names = {}
            for name in sorted(arrays, key=len):  # so that `x_train` takes the place of `x`
                rest = re.fullmatch(f"{word}([a-z]*)|([a-z]+){word}", name)
                if rest and (split := split_named("".join(rest.groups("")) or "train")):
                    names[split] = name
            if names:
                return {split: names[split] for split in _SPLITS if split in names}
        return {}


def read_arrays(path: Path) -> dict[str, Array]:
    """Return an archive's arrays by name, and those of any dictionary that it holds."""
    arrays: dict[str, Array] = {}
    with formats.reading(path), archives.open_zip(path) as members:
        for member, read in members.items():
            if member.endswith(".npy"):
                value = _parse(read())
                entries = value if isinstance(value, dict) else {member.removesuffix(".npy"): value}
                arrays |= {squash(str(name)): np.asarray(each) for name, each in entries.items()}
    return arrays


def _parse(content: bytes) -> Any:
    """Return what a `.npy` file holds. Its objects may only be plain data and arrays."""
    file, npy = io.BytesIO(content), np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    header = (
        npy.read_array_header_1_0(file) if is_first_version else npy.read_array_header_2_0(file)
    )
    if not header[2].hasobject:
        return np.load(io.BytesIO(content))
    return formats.unpickled(file.read()).tolist()
