"""Planetoid's citation graphs (Yang, Cohen and Salakhutdinov, 2016). A sample is a node."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fedcore.core.dataset import Dataset, Shuffler, Split
from fedcore.data import formats
from fedcore.util.arrays import Array


def _checksums(graph: str, checksums: list[str]) -> dict[str, Any]:
    kinds = ("allx", "tx", "ally", "ty", "graph", "test.index")
    return {f"ind.{graph}.{kind}": each for kind, each in zip(kinds, checksums, strict=True)}


class _SparseMatrix:
    """What SciPy's CSR matrix is unpickled as. SciPy's own code would not check the indices."""

    data: Array
    indices: Array
    indptr: Array
    _shape: tuple[int, int]

    def dense(self) -> Array:
        matrix = np.zeros(self._shape, np.float32)
        matrix[np.repeat(np.arange(len(matrix)), np.diff(self.indptr)), self.indices] = self.data
        return matrix


# The classes that the pickled files may hold, beside arrays.
_PICKLED = {
    **dict.fromkeys(("scipy.sparse.csr.csr_matrix", "scipy.sparse._csr.csr_matrix"), _SparseMatrix),
    **dict.fromkeys(("__builtin__.list", "builtins.list"), list),
    "collections.defaultdict": defaultdict,
}


@dataclass(frozen=True)
class Planetoid(Dataset):
    modality, protocol = "graph", "pfl"
    addresses = (
        "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/",
        "https://gitee.com/jiajiewu/planetoid/raw/master/data/",
    )
    quota: ClassVar[int]  # training nodes of each class, at most
    validating: ClassVar[int]  # the number of validation nodes

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        def load(path: Path) -> Any:
            with formats.reading(path):
                content = formats.unpickled(path.read_bytes(), _PICKLED)
                return content.dense() if isinstance(content, _SparseMatrix) else content

        known, tested, known_labels, tested_labels, neighbours = map(load, files[:-1])
        with formats.reading(files[-1]):
            ids = np.concatenate([np.arange(len(known)), np.loadtxt(files[-1], np.int64, ndmin=1)])
            # Citeseer skips some ids. They stay, without features and in class 0.
            features = np.zeros((ids.max() + 1, known.shape[1]), np.float32)
            labels = np.zeros(len(features), np.int64)
            features[ids] = np.concatenate([known, tested])
            labels[ids] = np.concatenate([known_labels, tested_labels]).argmax(1)
        with formats.reading(files[-2]):
            pairs = np.array([(a, b) for a, others in neighbours.items() for b in others if a != b])
            if pairs.min() < 0 or pairs.max() >= len(labels):
                raise ValueError("it links nodes that do not exist")
        edges = np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0).T
        split = Split(features, labels, edges=edges)
        return split, split.emptied()

    def pools(self, labels: Array, trained: int, random: Shuffler) -> list[Array]:
        """Draw nodes as pFL-Bench does. A class below the quota goes wholly to training."""
        classes = (random.permutation(np.flatnonzero(labels == k)) for k in range(self.classes))
        train = np.concatenate([rows[: self.quota] for rows in classes])
        rest = random.permutation(np.setdiff1d(np.arange(len(labels)), train))
        return [train, rest[: self.validating], rest[self.validating :]]


@dataclass(frozen=True)
class Cora(Planetoid):
    name, title = "cora", "Cora"
    shape, classes, sizes = (1433,), 7, (2708, 0)
    quota, validating = 232, 542
    checksums = _checksums(
        name,
        [
            "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
            "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
            "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
            "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
            "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
            "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
        ],
    )


@dataclass(frozen=True)
class Citeseer(Planetoid):
    name, title = "citeseer", "Citeseer"
    shape, classes, sizes = (3703,), 6, (3327, 0)
    quota, validating = 332, 665
    checksums = _checksums(
        name,
        [
            "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
            "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
            "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
            "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
            "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
            "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
        ],
    )


@dataclass(frozen=True)
class Pubmed(Planetoid):
    name, title = "pubmed", "Pubmed"
    shape, classes, sizes = (500,), 3, (19717, 0)
    quota, validating = 3943, 3943
    checksums = _checksums(
        name,
        [
            "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
            "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
            "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
            "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
            "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
            "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
        ],
    )
