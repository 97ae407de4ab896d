"""PACS as ATR-Bench's code splits it (Datasets/federated_dataset/multi_domain/PACS.py)."""

from dataclasses import dataclass

import numpy as np

from fedcore.plugin import Dataset, Pacs, Split


@dataclass(frozen=True)
class AtrPacs(Pacs):
    """The code scores on PACS's official test lists, each of which is a whole domain.

    So the test images include all that a client trains on. The official lists are not at hand,
    and the plain dataset's training images stand in for the training lists.
    """

    name, title = "atr-pacs", "PACS"
    replays = "ATR-Bench"
    tests_whole_target = False  # the test split already is the whole domain

    @property
    def sizes(self) -> tuple[int, int]:
        train, test = super().sizes
        return train, train + test

    def parts(self) -> list[Dataset]:
        return [Pacs(domains=self.domains, size=self.size)]

    def join(self, parts: list[tuple[Split, Split]]) -> tuple[Split, Split]:
        """In the test split, the images that are not for training come last."""
        ((train, rest),) = parts
        inputs = np.concatenate([train.inputs, rest.inputs])
        labels = np.concatenate([train.labels, rest.labels])
        return train, Split(inputs, labels, np.concatenate([train.domains, rest.domains]))
