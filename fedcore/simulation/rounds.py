"""The one round loop. Every method, rule, attack and protocol goes through it."""

import gc
from collections.abc import Collection
from dataclasses import replace

import torch

from fedcore.core.state import Client, Round, State
from fedcore.simulation import attackers
from fedcore.simulation.aggregation import Aggregation
from fedcore.simulation.cohort import choose_cohort
from fedcore.simulation.updates import local_updates, without_non_finite
from fedcore.simulation.uploads import download_bytes, upload_bytes
from fedcore.training.gpu_memory import GpuMemoryError
from fedcore.util.geometry import finite_rows


def _play_round(state: State, keep_updates: bool, retired: Collection[int]) -> Round:
    cohort = choose_cohort(state, retired)
    played = Round(cohort.state, dict.fromkeys(cohort.ids, download_bytes(cohort.state)))
    # Most methods have one shared model. Each of several plays the round as the only one would.
    models = [
        _advance(model, clients, cohort.late, keep_updates, played)
        for model, clients in zip(cohort.state.models, cohort.trainers, strict=True)
    ]
    played.state = State.joined(models)
    spec = state.server.federation.spec
    if played.state.server.round == spec.train.rounds:
        played = spec.method.conclude(played)
    played.diverged = _has_diverged(played, set(cohort.ids).difference(cohort.late))
    return played


def _advance(
    state: State, clients: list[Client], late: Collection[int], keep_updates: bool, played: Round
) -> State:
    """Return one shared model's state after the round, and note in `played` what happened."""
    state.server.federation.trainer.network.follow(state.server.memory)
    clients, server = attackers.prepared(clients, state.server)
    state = replace(state, server=server)
    aggregation = Aggregation(state, played, keep_updates)
    for sent in local_updates(state, clients, at_once=aggregation.gathers):
        played.uploads.update(upload_bytes(sent, server))
        if updates := aggregation.without_late(sent, late):
            deltas, memory = attackers.attacked(updates, server)
            aggregation.memory.update(memory)
            updates, deltas = without_non_finite(updates, deltas, played)
            aggregation.apply_rule(updates, deltas)
    cohort = [client.id for client in clients]
    aggregation.memory.update(server.federation.spec.privacy.after_round(server, cohort))
    return aggregation.server_step()


def play_round(state: State, keep_updates: bool = False, retired: Collection[int] = ()) -> Round:
    """Play one round without the `retired` clients, and return the new state with its record.

    If the GPU cannot hold the round's updates, the round is played again with them on the CPU.
    """
    trainer = state.server.federation.trainer
    if trainer.device.type == "cuda" and not trainer.fallbacks.aggregates_on_cpu:
        try:
            with trainer.attempt():
                return _play_round(state, keep_updates, retired)
        except (torch.OutOfMemoryError, GpuMemoryError):
            trainer.fallbacks.aggregates_on_cpu = True
        gc.collect()  # the failed round's tensors may sit in reference cycles
        torch.cuda.empty_cache()
    return _play_round(state, keep_updates, retired)


def _has_diverged(played: Round, heard: set[int]) -> bool:
    """Return whether a shared model, or else every honest client's update, is not finite."""
    honest = heard.difference(played.state.server.federation.attackers)
    if honest and honest <= played.broken:
        return True
    servers = [model.server for model in played.state.models]
    vectors = (vector for server in servers for vector in (server.weights, server.statistics))
    return not all(finite_rows(vector[None]).all() for vector in vectors)
