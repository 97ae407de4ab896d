"""Images held on the device as bytes, and augmented and normalised a whole batch at a time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.data.datasets import Dataset
from fedcore.data.formats import Array

_RESIZE_CHUNK = 4096


class Images:
    """A view is a crop of the zero-padded image (4 pixels at size 32), perhaps mirrored."""

    def __init__(
        self, pixels: Array, dataset: Dataset, size: int | None, augment: bool, device: torch.device
    ) -> None:
        images = torch.from_numpy(pixels).to(device)
        if size is not None and images.shape[2:] != (size, size):
            images = torch.cat([_resized(chunk, size) for chunk in images.split(_RESIZE_CHUNK)])
        height, width = images.shape[2:]
        self._pad = height // 8 if augment else 0
        self._shifts = 2 * self._pad + 1
        self._mirrored = augment and dataset.mirrored
        self.views = self._shifts**2 * (2 if self._mirrored else 1)
        if self._pad:
            images = F.pad(images, [self._pad] * 4)
        # Every crop as a window on the same bytes: (n, down, across, channel, height, width).
        self._crops = images.unfold(2, height, 1).unfold(3, width, 1).permute(0, 2, 3, 1, 4, 5)
        self._images = images
        mean, std = (
            torch.tensor(v, device=device)[:, None, None] for v in (dataset.mean, dataset.std)
        )
        self._scale, self._offset = 1 / (255 * std), -mean / std

    def take(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        if views is not None and self.views > 1:
            shifts = self._shifts
            batch = self._crops[rows, views // shifts % shifts, views % shifts]
            if self._mirrored:
                batch = torch.where((views >= shifts**2)[:, None, None, None], batch.flip(3), batch)
        else:
            batch = self._images.index_select(0, rows)
            if pad := self._pad:
                batch = batch[:, :, pad:-pad, pad:-pad]
        return batch.float().mul_(self._scale).add_(self._offset)


def _resized(images: Tensor, size: int) -> Tensor:
    shrinks = images.shape[-1] > size
    smooth = F.interpolate(images.float(), (size, size), mode="bilinear", antialias=shrinks)
    return smooth.round_().to(torch.uint8)
