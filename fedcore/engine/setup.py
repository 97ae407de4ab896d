"""From a spec to the state before its first round."""

from __future__ import annotations

from typing import NamedTuple

import torch

from fedcore.data.store import Store
from fedcore.engine.holdings import hand_out
from fedcore.engine.state import Federation, Server, State
from fedcore.engine.trainer import Trainer
from fedcore.errors import UserError
from fedcore.randomness import torch_seeded
from fedcore.spec import Spec


class Start(NamedTuple):
    state: State
    fingerprint: str
    difference: str | None  # of the data from upstream's
    warnings: list[str]


def choose_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(str(name))
    except RuntimeError:
        device = None
    gpus = torch.cuda.device_count()
    if device and (device.type == "cpu" or (device.type == "cuda" and (device.index or 0) < gpus)):
        return device
    choices = ", ".join(["auto", "cpu", *(f"cuda:{index}" for index in range(gpus))])
    raise UserError(f"device: '{name}' is not available here; choose from {choices}")


def set_up(
    spec: Spec, store: Store, device: torch.device, threads: int = 1, path: str = "auto"
) -> Start:
    held = hand_out(spec, store, device)
    clients = list(held.clients)
    attackers = spec.attack.attackers(len(clients))
    for id in attackers:
        clients[id] = spec.attack.poison(clients[id], id, spec)

    # Built on the CPU, so that every device and method starts from the same weights.
    with torch_seeded((spec.seed, "initialise"), torch.device("cpu")):
        network = spec.model.build(spec.dataset.shape, spec.dataset.classes)
        for part in spec.method.parts:
            network = part.adapt(network, spec)
    trainer = Trainer(network, device, threads, path)
    bait = spec.attack.bait(held.test, spec)
    federation = Federation(
        spec,
        trainer,
        clients,
        held.test,
        attackers,
        held.proxy,
        bait,
        held.test_domains,
        held.validation,
        held.target,
    )
    server = Server(federation, 0, trainer.initial_weights, trainer.initial_statistics)

    warnings = [*spec.caveats, *_idle_clients(server), *held.warnings]
    if spec.train.mixed_precision and device.type != "cuda":
        warnings.append("Mixed precision needs CUDA, so this run used float32.")
    return Start(State(spec.method.start(server)), held.fingerprint, held.difference, warnings)


def _idle_clients(server: Server) -> list[str]:
    clients, size = server.federation.clients, server.federation.spec.train.batch_size
    idle = sum(not server.job(samples).steps for samples in clients)
    if idle == len(clients):
        raise UserError(
            f"train.batch_size: no client holds {size} samples, so none would train; "
            "lower it, or set `train.drop_last: false`"
        )
    note = f"{idle} of {len(clients)} clients hold less than one batch of {size} and take no step."
    return [note] if idle else []
