"""For variants in which a client keeps a model from one message to the next, as in pFL-Bench."""

from __future__ import annotations

from fedcore.plugin import Fit, Held, Job, Server, torch

TUNING_STEPS, TUNING_RATE = 5, 0.01


def keep(name: str, model: Server | Fit) -> dict[str, torch.Tensor]:
    """The entries of a client's memory that hold this model."""
    return {f"{name} weights": model.weights, f"{name} statistics": model.statistics}


def kept(name: str, held: Held) -> Held:
    """The client with the model that it keeps under this name, or else with the global one."""
    memory = held.client.memory
    if f"{name} weights" not in memory:
        return held
    return held.with_model(memory[f"{name} weights"], memory[f"{name} statistics"])


def loaded_into(own: Held, server: Server) -> Held:
    """The client's model after it has loaded the global one, which leaves its private layers."""
    private = server.federation.private
    return Held(own.client, private.untouched(server, own.server) if private else server)


def tuning_steps(batches: int) -> int:
    """The code means to take five steps, but takes 5, 3 or 2 for 1, 2 or 3 batches, and else 1."""
    batches = min(batches, TUNING_STEPS)
    whole_epochs = TUNING_STEPS // batches - 1
    return whole_epochs * batches + max(1, TUNING_STEPS % batches)


def tuning_job(held: Held, rate: float = TUNING_RATE) -> Job:
    job = held.job("tune")
    return job.trained_with(steps=tuning_steps(job.batches), lr=rate)
