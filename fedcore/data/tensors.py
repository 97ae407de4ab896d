"""Sources of batches for data that has one row of numbers for each sample."""

import torch
from torch import Tensor

from fedcore.util.arrays import Array

PADDING = -1


class Rows:
    """Vectors that are held on the device, and never augmented."""

    views, capturable = 1, True

    def __init__(self, values: Array, device: torch.device) -> None:
        self._values, self.device = torch.from_numpy(values).to(device), device
        self.size = values.shape[1]

    def take(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        return self._values.index_select(0, rows)


class Tokens(Rows):
    """Padded rows of token ids. Each batch is cut to the length of its longest text."""

    capturable = False

    def __init__(self, values: Array, device: torch.device) -> None:
        super().__init__(values, device)
        self.size *= 16  # a token takes a network far more memory than a pixel does
        self.lengths = (values != PADDING).sum(1)

    def take(self, rows: Tensor, views: Tensor | None = None, width: int | None = None) -> Tensor:
        """Given the longest text's length as `width`, this need not wait for the device."""
        ids = super().take(rows)
        return ids[:, : width or int((ids != PADDING).any(0).sum())]
