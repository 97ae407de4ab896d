"""The local training of both forms of COPA in ATR-Bench's code (Local/COPALocal.py)."""

from __future__ import annotations

from dataclasses import dataclass

from fedcore.plugin import Batch, Client, Job, Part, Server, Step, torch


@dataclass(frozen=True)
class ForeignHeads(Part):
    """Adds the cross-entropy through each other client's head, frozen as that client last sent it.

    The network has one head, which is averaged like the rest and alone predicts. Batch
    normalisation is the plain one, and there is no RandAugment view.
    """

    needs_classes = shapes_features = gathers = True
    broadcasts = ("heads",)

    def start(self, server: Server) -> Server:
        # The head's weight and bias come last among the weights of the paper's networks.
        head = server.federation.trainer.path.network.head
        size = head.weight.numel() + head.bias.numel()
        heads = server.weights[-size:].repeat(len(server.federation.clients), 1)
        return server.remembering({"heads": heads})

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        classes = server.federation.spec.dataset.classes
        others = [head for id, head in enumerate(server.memory["heads"]) if id != client.id]

        def loss(batch: Batch) -> torch.Tensor:
            total = batch.logits.new_zeros(())
            for head in others:
                weight, bias = head[:-classes].view(classes, -1), head[-classes:]
                logits = batch.features @ weight.T + bias
                total = total + torch.nn.functional.cross_entropy(logits, batch.labels)
            return total

        return job.with_loss(loss)

    def merge(self, step: Step, server: Server) -> Step:
        heads = server.memory["heads"].clone()
        size = heads.shape[1]
        for update in step.updates:
            heads[update.client] = server.weights[-size:] + update.delta[-size:]
        return step.remembering({"heads": heads})
