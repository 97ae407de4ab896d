"""A client's prediction, and how the outputs of several models become one."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor


class Prediction(NamedTuple):
    """Outputs with a row for each sample. Most methods give the same tensor for both."""

    for_accuracy: Tensor
    for_loss: Tensor


def mixed(votes: list[tuple[float, Tensor]], classifies: bool) -> Tensor:
    """Return the logits of the weighted mean of probabilities, or the weighted mean of values."""
    if len(votes) == 1:
        return votes[0][1]
    outputs = torch.stack([logits for _, logits in votes])
    shares = outputs.new_tensor([share for share, _ in votes])[:, None, None]
    if classifies:
        return (shares.log() + outputs.log_softmax(2)).logsumexp(0)
    return (shares * outputs).sum(0)
