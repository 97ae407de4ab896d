"""The datasets: where each comes from, how its files are laid out, and how it is normalised."""

from fedcore.data.datasets import (  # noqa: F401
    digits,
    graphs,
    leaf,
    libraries,
    objects,
    own_files,
    ratings,
    table,
    text,
)
from fedcore.data.datasets.base import Dataset, Domains, Split
from fedcore.data.datasets.single import Cifar10, FashionMnist, Mnist, OptDigits, Usps

__all__ = ["Cifar10", "Dataset", "Domains", "FashionMnist", "Mnist", "OptDigits", "Split", "Usps"]
