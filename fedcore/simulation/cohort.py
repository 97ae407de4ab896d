"""Who takes part in a round, which models each trains, and who answers in time."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from fedcore.core.state import Client, Server, State, in_groups
from fedcore.simulation.uploads import download_bytes, model_bytes, update_bytes
from fedcore.util.randomness import stream


class Cohort(NamedTuple):
    ids: list[int]
    trainers: list[list[Client]]  # for each shared model
    late: Collection[int]
    state: State  # with its clock moved on


def choose_cohort(state: State, retired: Collection[int]) -> Cohort:
    """Return this round's clients. The `retired` ones and those still busy are not asked."""
    server, federation = state.server, state.server.federation
    profiles, ensemble = federation.profiles, federation.spec.method.ensemble
    away = {*retired, *(profiles.busy(server) if profiles else ())}
    ids = [client for client in draw_cohort(server, away) if _takes_part(client, server)]
    if ensemble:
        groups = [
            ensemble.assign([[model.held(id) for id in group] for model in state.models])
            for group in in_groups(ids, state)
        ]
        trainers = [[c for group in groups for c in group[k]] for k in range(ensemble.models)]
    else:
        trainers = [list(map(state.client, ids))]
    if not (profiles and ids):
        return Cohort(ids, trainers, (), state)

    work, moved = Counter[int](), Counter(dict.fromkeys(ids, download_bytes(state)))
    for model, clients in zip(state.models, trainers, strict=True):
        size = download_bytes(model) - model_bytes(model.server) + update_bytes(model.server)
        for client in clients:
            work[client.id] += federation.spec.method.plan(client, model.server).workload
            # A side vector is known only after training, and is about as long as its broadcast.
            moved[client.id] += size
    seconds = {id: profiles.seconds(id, work[id], moved[id]) for id in ids}
    late, server = profiles.race(seconds, server)
    return Cohort(ids, trainers, late, replace(state, server=server))


def draw_cohort(server: Server, away: Collection[int] = ()) -> list[int]:
    """Return the ids of a sample of the participants that are not `away`."""
    spec = server.federation.spec
    if server.federation.pooled:
        return [0]  # it stands in for whoever holds all the data
    random = stream(*server.key("cohort"))
    order = [id for id in random.permutation(spec.participants).tolist() if id not in away]
    rate = 1 if spec.method.baseline else spec.train.sample_rate
    return sorted(spec.train.sampler.draw(order, spec.cohort_size, rate, random))


def _takes_part(client: int, server: Server) -> bool:
    """Return whether the rule should see this client's update.

    A client with too few samples for a step sends zeros. To a rule that ignores the clients' sizes,
    several of these would look like a consensus.
    """
    federation, rule = server.federation, server.federation.spec.aggregator
    if (rule.weighs and not rule.mixes_updates) or server.job(federation.clients[client]).steps:
        return True
    return client in server.attackers and federation.spec.attack.tampers()
