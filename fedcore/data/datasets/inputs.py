"""Tells whether the inputs that a reader returns are texts, images or vectors."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fedcore.core.dataset import Modality
from fedcore.data.folders import looks_like_images
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

TreatAs = Literal["images", "vectors"]
_LEAST_SIDE = 8  # an array with a shorter side is more likely a window of a few sensors
_LEAST_PEAK = 0.1  # of fractions that are pixels; rounding would wipe out smaller values
_OTHERWISE = "set `dataset.treat_as` to say otherwise"


class Inputs(NamedTuple):
    values: Array  # UTF-8 texts, uint8 images (n, c, h, w), or vectors
    modality: Modality
    notes: Sequence[str] = ()
    pixel_range: Sequence[float] = ()  # the values that became black and white


def encode_inputs(inputs: Any, training: Array, treat_as: TreatAs | None) -> Inputs:
    """Return the inputs as the engine stores them. `training` marks the training samples."""
    if isinstance(inputs[0], str):
        notes = []
        if looks_like_images(inputs):
            notes.append("The texts look like the names of images, and are read as text.")
        return Inputs(np.array([text.encode() for text in inputs]), "text", notes)
    values = as_numbers(inputs)
    images = channels_first(values)
    if treat_as == "images" and images is None:
        raise UserError(
            f"dataset.treat_as: inputs of shape {values.shape[1:]} are no images with one or "
            "three channels; reshape them, or remove it"
        )
    if treat_as == "vectors" or images is None:
        return _vectors(values)

    is_fraction = values.dtype != np.uint8 and values.min() >= 0 and values.max() <= 1
    levels = images * 255.0 if is_fraction else images
    if values.dtype == np.uint8 or _are_bytes(levels, tolerance=0.01 if is_fraction else 0):
        pixel_range = (0, 1) if is_fraction else (0, 255)
        return Inputs(as_pixels(images, pixel_range), "images", (), pixel_range)
    # Without an axis of channels, nothing tells images of other values from sensors' windows.
    is_image = values.max() >= _LEAST_PEAK if is_fraction else values.ndim == 4
    if not treat_as and not (is_image and min(images.shape[2:]) >= _LEAST_SIDE):
        note = f"Each input of shape {values.shape[1:]} is read as a vector; {_OTHERWISE}."
        return _vectors(values)._replace(notes=[note])
    low, high = float(images[training].min()), float(images[training].max())
    if is_fraction and high >= _LEAST_PEAK:
        low, high = 0, 1
    note = f"The inputs are read as images, in 256 steps from {low:g} to {high:g}"
    note += "." if treat_as else f"; {_OTHERWISE}."
    return Inputs(as_pixels(images, (low, high)), "images", [note], (low, high))


def as_numbers(inputs: Any) -> Array:
    try:
        values = np.asarray(inputs)
        if values.dtype.kind not in "fiub":
            values = values.astype(float)
    except (ValueError, TypeError):
        raise UserError("its inputs are neither texts nor numbers of one shape") from None
    finite = np.isfinite(values).reshape(len(values), -1).all(1)
    if not finite.all():
        raise UserError(f"input {finite.argmin()} is not finite; correct it, or use a table")
    return values


def channels_first(values: Array) -> Array | None:
    """Return the array as (n, channels, height, width), or None if it cannot hold images."""
    images = values[:, None] if values.ndim == 3 else values
    if images.ndim == 4 and images.shape[1] not in (1, 3):
        images = images.transpose(0, 3, 1, 2)
    return images if images.ndim == 4 and images.shape[1] in (1, 3) else None


def as_pixels(images: Array, pixel_range: Sequence[float]) -> Array:
    """Return the images as bytes, with the two ends of the range as 0 and 255."""
    low, high = pixel_range
    if images.dtype == np.uint8 and (low, high) == (0, 255):
        return images
    return (
        np.rint((images - float(low)) * (255.0 / (high - low or 1))).clip(0, 255).astype(np.uint8)
    )


def _are_bytes(levels: Array, tolerance: float) -> bool:
    in_range = levels.min() >= 0 and levels.max() <= 255
    return bool(in_range and np.abs(levels - np.rint(levels)).max() <= tolerance)


def _vectors(values: Array) -> Inputs:
    return Inputs(values.reshape(len(values), -1).astype(np.float32), "vectors")
