"""The shape of a network that writes text, and of the low-rank adapters that it may have."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.language import TRACE
from fedcore.core.network import BASE, Classifier, trainable_parameters

BASE_CHANGE = f"{BASE} change"  # how the keys begin whose rows of adapters go into the base


class Adapter(NamedTuple):
    """LoRA on one linear layer, which then computes with base + scale * B A (Hu et al., 2022)."""

    base: Tensor  # (outputs, inputs), and frozen
    a: nn.Linear  # its weight is (rank, inputs)
    b: nn.Linear  # its weight is (outputs, rank)
    scale: float


class Factors(NamedTuple):
    """One layer's A and B in each of several flat vectors, which are along the first axis."""

    a: Tensor
    b: Tensor

    def stacked(self) -> tuple[Tensor, Tensor]:
        """Return one A and one B, of a higher rank, whose product is the sum of all the B A."""
        return self.a.flatten(0, 1), self.b.transpose(0, 1).flatten(1)


class Decoder(Classifier):
    """A causal language model. A subclass defines `logits` and `generate`."""

    has_statistics = False
    prompts_at_once = 32

    def __init__(self, body: nn.Module) -> None:
        super().__init__(body, nn.Identity())
        self._followed: list[Tensor] = []  # the entries of the server's memory that the base holds

    def logits(self, ids: Tensor, parts: Tensor) -> tuple[Tensor, slice]:
        """Return logits, and the columns of `ids` that they predict, which include every trace."""
        raise NotImplementedError

    def generate(self, prompts: list[list[int]], most: int, temperature: float) -> list[list[int]]:
        """Return what follows each prompt, up to `most` tokens. At temperature 0 it is greedy."""
        raise NotImplementedError

    def adapters(self) -> list[Adapter]:
        return []

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return a row for each problem: its trace's negative log-likelihood, and its length."""
        ids, parts = inputs.unbind(1)
        logits, columns = self.logits(ids, parts)
        in_trace = parts[:, columns] == TRACE
        targets = ids[:, columns].masked_fill(~in_trace, -100).flatten()  # -100 has no loss
        losses = F.cross_entropy(logits.float().flatten(0, 1), targets, reduction="none")
        outputs = torch.stack([losses.view_as(in_trace).sum(1), in_trace.sum(1)], dim=1)
        return outputs, outputs

    def factors(self, vectors: Tensor) -> list[Factors]:
        """Return each adapter's factors as views of these rows of flat weights."""
        parameters = trainable_parameters(self).values()
        pieces = vectors.split([each.numel() for each in parameters], dim=1)
        views = {
            id(parameter): piece.unflatten(1, parameter.shape)
            for parameter, piece in zip(parameters, pieces, strict=True)
        }
        return [Factors(views[id(a.weight)], views[id(b.weight)]) for _, a, b, _ in self.adapters()]

    def frozen_weights(self) -> list[Tensor]:
        return [each for each in self.parameters() if not each.requires_grad]

    @torch.no_grad()
    def follow(self, memory: Mapping[str, Tensor]) -> None:
        """Change the base in place, so that it is never held twice. Each entry is applied once."""
        entries = [(key, memory[key]) for key in sorted(memory) if key.startswith(BASE)]
        done = len(self._followed)
        if [id(tensor) for _, tensor in entries[:done]] != list(map(id, self._followed)):
            assert BASE in memory, "a base that is not stored cannot go back to an earlier round"
            done = 0
        for key, tensor in entries[done:]:
            if key == BASE:
                self._load_base(tensor)
            else:
                self._add_to_base(tensor)
        self._followed = [tensor for _, tensor in entries]

    def _load_base(self, vector: Tensor) -> None:
        weights = self.frozen_weights()
        for weight, values in zip(weights, vector.split([w.numel() for w in weights]), strict=True):
            weight.copy_(values.view_as(weight))

    def _add_to_base(self, rows: Tensor) -> None:
        for adapter, factors in zip(self.adapters(), self.factors(rows), strict=True):
            a, b = factors.stacked()
            adapter.base.copy_(adapter.base.float().addmm(b, a, alpha=adapter.scale))
