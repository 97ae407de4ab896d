"""Layers that stay with each client. The server's copy of them never changes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from fedcore.core.job import Fit
from fedcore.core.network import Classifier, statistics_of, trainable_parameters
from fedcore.core.state import Server, Update, Vectors


@dataclass(frozen=True, eq=False)
class PrivateLayers:
    weights: Tensor  # places in the flat vectors
    statistics: Tensor

    @classmethod
    def of(
        cls, layers: Iterable[nn.Module], network: Classifier, device: torch.device
    ) -> PrivateLayers | None:
        """Find these layers of the network in the flat vectors. Return None if none is there."""
        own = {id(tensor) for layer in layers for tensor in network.tensors_of(layer)}

        def places(tensors: dict[str, Tensor]) -> Tensor:
            marks = [torch.full((each.numel(),), id(each) in own) for each in tensors.values()]
            return torch.cat([torch.empty(0, dtype=torch.bool), *marks]).nonzero()[:, 0].to(device)

        weights, statistics = places(trainable_parameters(network)), places(statistics_of(network))
        return cls(weights, statistics) if len(weights) or len(statistics) else None

    def restored(self, server: Server, memory: Vectors) -> Server:
        """Return the server with one client's own values in these layers."""
        if "private weights" not in memory:
            return server
        places = memory["private places"]
        places = places if len(places) else self.weights
        return replace(
            server,
            weights=server.weights.index_copy(0, places, memory["private weights"]),
            statistics=server.statistics.index_copy(
                0, self.statistics, memory["private statistics"]
            ),
        )

    def withheld(self, update: Update, fit: Fit, server: Server) -> Update:
        """Return the update without these layers, which go into the client's memory."""
        values = fit.weights[self.weights]
        moved, places = values != server.weights[self.weights], self.weights[:0]
        if 0 < 3 * moved.sum() < len(moved):  # of an embedding table, only the client's own rows
            values, places = values[moved], self.weights[moved]
        kept = {"private weights": values, "private places": places}
        return replace(
            update.keeping(kept | {"private statistics": fit.statistics[self.statistics]}),
            delta=update.delta.index_fill(0, self.weights, 0),
            statistics=update.statistics.index_fill(0, self.statistics, 0),
        )

    def untouched(self, new: Server, old: Server) -> Server:
        """Undo what noise or a server's step did to these layers."""
        statistics = old.statistics[self.statistics]
        return replace(
            new,
            weights=new.weights.index_copy(0, self.weights, old.weights[self.weights]),
            statistics=new.statistics.index_copy(0, self.statistics, statistics),
        )
