"""FLTrust as ATR-Bench's code has it (Sever/FLTrustSever.py, Datasets/public_dataset)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedcore.plugin import (
    Count,
    FlTrust,
    Job,
    NotApplicableError,
    Samples,
    Server,
    Spec,
    stream,
    torch,
)

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
ATTEMPTS = 10  # at a crop that fits; after as many, torchvision takes the whole image


@dataclass(frozen=True)
class AtrFlTrust(FlTrust):
    """The server trains for 20 epochs, and prepares its images otherwise than the clients do.

    SVHN gets a random resized crop, a random flip and ImageNet's normalisation. USPS gets no
    augmentation. One difference remains: the code keeps SVHN in colour and at 32 pixels, while
    fedcore first gives the server's images the channels and the size of the task's.
    """

    name, title = "atr-fltrust", "FLTrust"
    replays = "ATR-Bench"

    epochs: Count | None = 20

    def check(self, spec: Spec) -> list[str]:
        if self.proxy == "svhn" and spec.model.name != "simple-cnn":
            raise NotApplicableError(
                f"aggregator: {self.name} prepares SVHN for the paper's network; "
                "set `model: simple-cnn`"
            )
        return super().check(spec)

    def root_job(self, server: Server, proxy: Samples, clients: Sequence[int]) -> Job:
        job = super().root_job(server, proxy, clients)
        if self.proxy == "usps":
            return job.trained_with(augment=False)
        if self.proxy != "svhn":  # the paper's tables use no other set
            return job

        task, random = server.federation.spec.dataset, stream(*job.key, "crops")

        def prepare(images: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
            # The images arrive with the task's normalisation, which has to be undone first.
            pixels = images * by_channel(task.std, images) + by_channel(task.mean, images)
            crops = cropped_and_flipped(pixels, random)
            return (crops - by_channel(IMAGENET_MEAN, crops)) / by_channel(IMAGENET_STD, crops)

        return replace(job.trained_with(augment=False), samples=replace(proxy, edit=prepare))


def by_channel(values: Sequence[float], images: torch.Tensor) -> torch.Tensor:
    return images.new_tensor(values)[:, None, None]


def cropped_and_flipped(images: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
    """Of each image, 8 to 100 % of the area, stretched to full size and mirrored half the time."""
    count = len(images)
    area = random.uniform(0.08, 1, (count, ATTEMPTS))
    aspect = (4 / 3) ** random.uniform(-1, 1, (count, ATTEMPTS))
    attempts = np.sqrt(np.stack([area * aspect, area / aspect], axis=2))  # widths and heights
    fits = (attempts <= 1).all(axis=2)
    sides = attempts[np.arange(count), fits.argmax(axis=1)]
    sides[~fits.any(axis=1)] = 1

    # An affine map for each image, in coordinates that run from -1 to 1.
    frames = np.zeros((count, 2, 3))
    frames[:, 0, 0] = sides[:, 0] * random.choice([-1, 1], count)
    frames[:, 1, 1] = sides[:, 1]
    frames[:, :, 2] = (1 - sides) * random.uniform(-1, 1, (count, 2))
    functional = torch.nn.functional
    grid = functional.affine_grid(images.new_tensor(frames), images.shape, align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
