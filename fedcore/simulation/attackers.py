"""The attackers' side of a round: what they prepare, what they see, and what they send."""

from dataclasses import replace
from functools import partial
from itertools import compress

import torch
from torch import Tensor

from fedcore.core.aggregator import Verdict
from fedcore.core.attack import Sight, Tampered
from fedcore.core.compression import NoCompression
from fedcore.core.state import Client, Server, Update, Vectors
from fedcore.simulation.uploads import compressed, context_of
from fedcore.util.geometry import finite_rows


def prepared(clients: list[Client], server: Server) -> tuple[list[Client], Server]:
    """Let this round's attackers work on their memory, and give them this round's samples."""
    attack, ids = server.federation.spec.attack, server.attackers
    if not (attackers := [client for client in clients if client.id in ids]):
        return clients, server
    server = server.remembering(attack.before_training(attackers, server))
    return [
        replace(client, samples=attack.samples_now(client, server)) if client.id in ids else client
        for client in clients
    ], server


def spared(clients: list[Client], server: Server) -> list[Client]:
    """Return the attackers that need not train, as nothing of it would reach the result."""
    federation, spec, ids = server.federation, server.federation.spec, server.attackers
    attackers = [client for client in clients if client.id in ids]
    must_train = (
        spec.attack.needs_training()
        or len(attackers) == len(clients)  # they then go by their own updates
        or not spec.method.sends_only_the_model
        or len(server.statistics)
        or federation.private
        or federation.profiles  # the honest clients may all be late
        or federation.trainer.meter
    )
    return [] if must_train else attackers


def attacked(updates: list[Update], server: Server) -> tuple[Tensor, Vectors]:
    """Return the updates as they are sent, a row each, and what the attackers want to remember."""
    attack, ids = server.federation.spec.attack, server.attackers
    if len(updates) == 1 and not attack.tampers():  # which saves a copy of a large model
        return updates[0].delta[None], {}
    deltas = torch.stack([update.delta for update in updates])
    # The attackers have the highest ids, so their rows come last.
    honest = sum(update.client not in ids for update in updates)
    if not attack.tampers() or honest == len(updates):
        return deltas, {}
    answer = attack.tamper(_sight(updates, deltas, honest, server))
    deltas[honest:], memory = answer if isinstance(answer, Tampered) else (answer, {})
    if server.private or server.federation.spec.compression != NoCompression():
        for row in range(honest, len(updates)):  # attackers have to keep to the format
            key = server.key(updates[row].client, "compress")
            deltas[row] = compressed(deltas[row], server, key)
    return deltas, memory


def _sight(updates: list[Update], deltas: Tensor, honest: int, server: Server) -> Sight:
    finite, own = finite_rows(deltas[:honest]).tolist(), updates[honest:]
    benign = list(compress(updates, finite))
    sight = Sight.of(deltas, honest, server.key("attack"), server)
    total = sum(update.weight for update in (*benign, *own))
    return replace(
        sight,
        clients=[update.client for update in own],
        benign_clients=[update.client for update in benign or own],
        weight=sum(update.weight for update in own) / total,
        rule=partial(_tried, [*benign, *own], sight.benign[: len(benign)], server),
    )


def _tried(updates: list[Update], benign: Tensor, server: Server, crafted: Tensor) -> Verdict:
    """Return the rule's verdict on a trial. Its draws are its own, and its memory is dropped."""
    rows = torch.cat([benign, crafted.expand(len(updates) - len(benign), -1)])
    context = replace(context_of(updates, server), key=server.key("trial"))
    return server.federation.spec.aggregator.judge(rows, context)
