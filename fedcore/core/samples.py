"""A set of samples: rows of a source that stays on the device, with their labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fedcore.util.arrays import Array
from fedcore.util.lazy import torch
from fedcore.util.randomness import Key, stream

if TYPE_CHECKING:
    from torch import Tensor

# Changes a batch of model inputs, given each one's position in its Samples (a backdoor trigger).
Edit = Callable[["Tensor", "Tensor"], "Tensor"]


def capturable(edit: Edit) -> Edit:
    """Mark an edit that runs the same operations on the device for every batch of one size.

    A GPU may then repeat them without calling it. A source or a layer says the same of itself
    with the class attribute `capturable = True`.
    """
    edit.capturable = True  # type: ignore[attr-defined]
    return edit


def is_marked_capturable(code: object) -> bool:
    return getattr(code, "capturable", False)


class Source(Protocol):
    """Inputs of any kind, addressed by row. The trainer knows no more of the data than this."""

    @property
    def views(self) -> int:
        """How many augmented views each row has."""

    @property
    def size(self) -> int:
        """How many values a row's input has."""

    @property
    def device(self) -> torch.device: ...

    def take(self, rows: Tensor, views: Tensor | None = None) -> Any:
        """Return the model's input for these rows, augmented if `views` are given."""


@dataclass(frozen=True, eq=False)
class FixedViews:
    """A source that gives the same augmented view of a row every time."""

    source: Source
    chosen: Tensor  # the view for each of the source's rows
    views = 1

    @property
    def capturable(self) -> bool:
        return is_marked_capturable(self.source)

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def device(self) -> torch.device:
        return self.source.device

    def take(self, rows: Tensor, views: Tensor | None = None) -> Any:
        return self.source.take(rows, self.chosen[rows])


@dataclass(frozen=True, eq=False)
class Samples:
    source: Source
    rows: Array
    labels: Array
    edit: Edit | None = None
    client: int = -1  # who pays for work on them; -1 is the server

    @classmethod
    def all_of(cls, source: Source, labels: Array) -> Samples:
        return cls(source, np.arange(len(labels)), labels)

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, positions: Array) -> Samples:
        subset = replace(self, rows=self.rows[positions], labels=self.labels[positions])
        if not (edit := self.edit):
            return subset
        earlier = torch.arange(len(self))[positions].to(self.source.device)
        return replace(subset, edit=lambda inputs, places: edit(inputs, earlier[places]))

    def augmented_once(self, key: Key) -> Samples:
        """Return the samples, each with one random augmentation that serves for every epoch."""
        views = stream(*key).integers(self.source.views, size=self.rows.max(initial=0) + 1)
        chosen = torch.from_numpy(views).to(self.source.device)
        return replace(self, source=FixedViews(self.source, chosen))
