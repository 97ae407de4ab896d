"""Large images, held as bytes, with a random resized crop and colour changes on whole batches."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.core.dataset import Dataset
from fedcore.core.samples import Edit
from fedcore.data.images import resized
from fedcore.util.arrays import Array
from fedcore.util.randomness import stream

_JITTER = 0.4
_LUMA = (0.2989, 0.587, 0.114)  # the weights of red, green and blue in grey


class Photos:
    """A source of large images.

    Each augmented view is a row in two fixed tables of random settings: `frames` has the crops and
    `colours` the colour changes. So training draws only a view's number.
    """

    views = 2**16

    def __init__(
        self, pixels: Array, dataset: Dataset, size: int | None, device: torch.device
    ) -> None:
        self._pixels, self.device = resized(torch.from_numpy(pixels).to(device), size), device
        self.size = self._pixels[0].numel()
        self._jitters = dataset.augmentation == "resize and jitter"
        self._mean, self._std, self._luma = (
            torch.tensor(values, device=device)[:, None, None]
            for values in (dataset.mean, dataset.std, _LUMA)
        )
        frames, colours = _draw_views(self.views, dataset.mirrored)
        self.frames, self.colours = (
            torch.tensor(a, device=device).float() for a in (frames, colours)
        )

    def take(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        batch = self._pixels[rows] / 255
        if views is not None:
            grid = F.affine_grid(self.frames[views], list(batch.shape), align_corners=False)
            batch = F.grid_sample(batch, grid, padding_mode="border", align_corners=False)
            if self._jitters:
                batch = self.recoloured(batch, self.colours[views])
        return (batch - self._mean) / self._std

    def recoloured(self, batch: Tensor, settings: Tensor) -> Tensor:
        """Apply one row of `colours` to each image, whose values run from 0 to 1."""

        def grey(images: Tensor) -> Tensor:
            return (images * self._luma).sum(1, keepdim=True)

        brightness, contrast, saturation, hue, greyed = settings.T[..., None, None, None]
        batch = (batch * brightness).clamp_(0, 1)
        batch = grey(batch).mean((2, 3), keepdim=True).lerp(batch, contrast).clamp_(0, 1)
        batch = _shift_hue(grey(batch).lerp(batch, saturation).clamp_(0, 1), hue)
        return batch.lerp(grey(batch), greyed)


def _draw_views(count: int, mirrored: bool) -> tuple[Array, Array]:
    """Draw each view's affine map, which crops 70 to 100 % of the area, and its colour factors."""
    random = stream("views")
    area, aspect = random.uniform(0.7, 1, 4 * count), (4 / 3) ** random.uniform(-1, 1, 4 * count)
    sides = np.sqrt(np.stack([area * aspect, area / aspect], 1))
    sides = sides[(sides <= 1).all(1)][:count]
    frames = np.zeros((count, 2, 3))
    frames[:, 0, 0], frames[:, 1, 1] = sides.T
    frames[:, :, 2] = (1 - sides) * random.uniform(-1, 1, sides.shape)
    if mirrored:
        frames[:, 0, 0] *= random.choice([-1, 1], count)
    jitter = random.uniform(-_JITTER, _JITTER, (count, 4)) + np.array([1, 1, 1, 0])
    return frames, np.column_stack([jitter, random.random(count) < 0.1])


def _shift_hue(batch: Tensor, turns: Tensor) -> Tensor:
    """Shift the hue of RGB images by this fraction of a full turn, as in the HSV colour model."""
    red, green, blue = batch.split(1, dim=1)
    top = batch.amax(1, keepdim=True)
    chroma = top - batch.amin(1, keepdim=True)
    rest = torch.where(green == top, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(red == top, green - blue, rest) / chroma.clamp(min=1e-12) + 6 * turns
    places = torch.cat([sixths + offset for offset in (5, 3, 1)], dim=1) % 6
    return top - chroma * torch.minimum(places, 4 - places).clamp_(0, 1)


def rand_augment(dataset: Dataset) -> Edit:
    """Return torchvision's RandAugment for normalised batches. It draws from torch's generator."""
    from torchvision.transforms.v2 import RandAugment

    transform = RandAugment()

    def edit(inputs: Tensor, positions: Tensor) -> Tensor:
        mean, std = (inputs.new_tensor(v)[:, None, None] for v in (dataset.mean, dataset.std))
        images = ((inputs * std + mean) * 255).round_().clamp_(0, 255).to(torch.uint8)
        return (torch.stack([transform(image) for image in images]) / 255 - mean) / std

    return edit
