"""Images held on the device as bytes, and augmented and normalised a whole batch at a time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.core.dataset import Dataset
from fedcore.util import fused
from fedcore.util.arrays import Array

_RESIZE_VALUES = 2**22  # how many values are resized at a time, as they become floats


class Images:
    """A source of small images.

    Each augmented view is a crop of the zero-padded image (by 4 pixels at size 32), which may be
    mirrored. All pixels lie in one flat array, so a crop is known by the index where it starts.
    """

    capturable = True

    def __init__(
        self, pixels: Array, dataset: Dataset, size: int | None, augment: bool, device: torch.device
    ) -> None:
        self.device = device
        images = resized(torch.from_numpy(pixels).to(device), size)
        count, channels, height, width = images.shape
        self.size, self._shape = channels * height * width, (-1, height, width, channels)
        pad = height // 8 if augment else 0
        mirrored = augment and dataset.mirrored
        if mirrored:  # twice the memory, but flipping each batch would cost a tenth of a step
            images = torch.cat([images, images.flip(3)])
        images = F.pad(images.permute(0, 2, 3, 1), [0, 0, pad, pad, pad, pad]).contiguous()
        self._pixels = images.view(-1)
        area, stride = images[0].numel(), images[0, 0].numel()  # values in an image and in a line
        # A crop starts at its row's start plus its view's offset.
        shifts = torch.arange(2 * pad + 1, device=device)
        offsets = (shifts[:, None] * stride + shifts * channels).flatten()
        self._offsets = torch.cat([offsets, offsets + count * area]) if mirrored else offsets
        self._starts = torch.arange(count, device=device) * area
        self._centres = self._starts + pad * (stride + channels)
        self.views = len(self._offsets)
        # Without padding there is no gap between lines, so they are read faster as one long line.
        self._lines, self._stride = (height, stride) if pad else (1, area)
        repeats = height * width // self._lines
        mean, std = (torch.tensor(v * repeats, device=device) for v in (dataset.mean, dataset.std))
        self._mean, self._scale = 255 * mean, 1 / (255 * std)
        self._compiled = device.type == "cpu" and fused.library() is not None

    def take(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        if views is None:
            starts = self._centres.index_select(0, rows)
        else:
            starts = self._starts.index_select(0, rows) + self._offsets.index_select(0, views)
        lines, stride, line = self._lines, self._stride, self._mean.shape[0]
        if self._compiled:
            batch = fused.crops(self._pixels, starts, lines, stride, self._mean, self._scale)
        else:  # a crop lies within one run of bytes, which is faster to fetch than its lines
            runs = self._pixels.unfold(0, (lines - 1) * stride + line, 1).index_select(0, starts)
            batch = runs.unfold(1, line, stride).float().sub_(self._mean).mul_(self._scale)
        return batch.view(self._shape).permute(0, 3, 1, 2)


def resized(images: Tensor, size: int | None) -> Tensor:
    """Return uint8 images as squares of this size, or unchanged if `size` is None."""
    if size is None or images.shape[2:] == (size, size):
        return images
    shrinks = images.shape[-1] > size
    count = 1 + _RESIZE_VALUES // max(images[0].numel(), size**2)
    chunks = (
        F.interpolate(chunk.float(), (size, size), mode="bilinear", antialias=shrinks)
        for chunk in images.split(count)
    )
    return torch.cat([chunk.round_().to(torch.uint8) for chunk in chunks])
