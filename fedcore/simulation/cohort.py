"""Who takes part in a round, which models each trains, and who answers in time."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from fedcore.core.state import Client, Server, State, Update, in_groups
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
        size = download_bytes(model)
        for client in clients:
            work[client.id] += federation.spec.method.plan(client, model.server).workload
            # A side vector is known only after training, and is about as long as its broadcast.
            moved[client.id] += size
    seconds = {id: profiles.seconds(id, work[id], moved[id]) for id in ids}
    late, server = profiles.race(seconds, server)
    return Cohort(ids, trainers, late, replace(state, server=server))


def draw_cohort(server: Server, away: Collection[int] = ()) -> list[int]:
    """Return the ids of a uniform sample of the participants that are not `away`."""
    spec = server.federation.spec
    if server.federation.pooled:
        return [0]  # it stands in for whoever holds all the data
    order = stream(*server.key("cohort")).permutation(spec.participants).tolist()
    return sorted([client for client in order if client not in away][: spec.cohort_size])


def model_bytes(server: Server) -> int:
    """Return the size of a model as it is sent, which is without its private layers."""
    private, values = server.federation.private, len(server.weights) + len(server.statistics)
    kept = len(private.weights) + len(private.statistics) if private else 0
    return 0 if server.federation.pooled else (values - kept) * server.weights.element_size()


def upload_bytes(updates: list[Update], server: Server) -> dict[int, int]:
    """Return what each of these clients has sent: its model, and any side vectors."""
    size = model_bytes(server)
    return {u.client: size + sum(vector.nbytes for vector in u.side.values()) for u in updates}


def download_bytes(state: State) -> int:
    """Return the size of what each client of the cohort receives."""
    spec = state.server.federation.spec
    names = {name for part in spec.method.parts for name in part.broadcasts}
    copies = spec.cohort_size if any(part.broadcasts_updates for part in spec.method.parts) else 1
    return sum(
        copies * model_bytes(model.server)
        + sum(vector.nbytes for name, vector in model.server.memory.items() if name in names)
        for model in state.models
    )


def _takes_part(client: int, server: Server) -> bool:
    """Return whether the rule should see this client's update.

    A client with too few samples for a step sends zeros. To a rule that ignores the clients' sizes,
    several of these would look like a consensus.
    """
    federation, rule = server.federation, server.federation.spec.aggregator
    if (rule.weighs and not rule.nnm) or server.job(federation.clients[client]).steps:
        return True
    return client in federation.attackers and federation.spec.attack.tampers()
