"""Builds the state before a run's first round."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from fedcore.core.dataset import InputEncoder
from fedcore.core.network import Classifier, trainable_parameters
from fedcore.core.private_layers import PrivateLayers
from fedcore.core.spec import Spec
from fedcore.core.state import Federation, Server, State, Storage
from fedcore.data.store import Store
from fedcore.models.surgery import load_weights
from fedcore.runs.client_data import distribute_data
from fedcore.runs.networks import build_network, exported_module, pretrained_base
from fedcore.runs.problem_data import distribute_problems
from fedcore.runs.starting import EarlierModel, earlier_model
from fedcore.training.backends import flatten
from fedcore.training.device import has_bfloat16
from fedcore.training.trainer import Trainer
from fedcore.util.errors import UserError, located


class Start(NamedTuple):
    """The first state, and what the result should say about how it was made."""

    state: State
    trainer: Trainer
    order: list[int]  # the partition's number for each client
    encoder: InputEncoder | None
    fingerprint: str
    difference: str | None  # of the data from upstream's
    warnings: list[str]
    client_names: Sequence[str] = ()  # in the partition's order


def set_up(
    spec: Spec,
    store: Store,
    device: torch.device,
    threads: int = 1,
    path: str = "auto",
    storage: Storage | None = None,
) -> Start:
    """Load the data and build the network. `path` names the back end."""
    earlier = earlier_model(spec.start) if spec.start else EarlierModel({}, {})
    if spec.procedure.writes_text:
        held = distribute_problems(spec, store, device)
    else:
        held = distribute_data(spec, store, device, earlier.description)
    spec, ensemble = held.spec, spec.method.ensemble
    attackers = spec.attack.attackers(spec.participants)
    clients, clean = spec.attack.deal_samples(held.clients[: spec.participants], spec)

    models = ensemble.models if ensemble else 1
    network, *others = (build_network(spec, store, index) for index in range(models))
    # Several models that started alike would never part, so only the first takes the weights.
    start_notes = _take_over(network, earlier, spec) if spec.start else []
    trainer = Trainer(network, device, threads, path, spec.task.losses)
    layers = [layer for part in spec.method.parts for layer in part.private(network)]
    layers += [] if held.pooled else spec.model.private(network, spec)
    profiles = spec.devices.profiles(spec.participants, spec.seed, store.data_dir)
    federation = Federation(
        spec,
        trainer,
        clients,
        held.test,
        attackers,
        held.proxy,
        None if held.tests else spec.attack.bait(held.test, spec),
        held.test_domains,
        held.validation,
        held.target,
        unseen=held.clients[spec.participants :],
        tests=held.tests,
        pooled=held.pooled,
        private=PrivateLayers.of(layers, network, device),
        profiles=profiles,
        storage=storage or Storage(),
        problems=held.problems,
        clean={id: clean[id] for id in attackers},
        test_shares=held.test_shares,
    )
    memory = pretrained_base(spec, network, device)
    server = Server(federation, 0, trainer.initial_weights, trainer.initial_statistics, memory)
    servers = [server] + [
        replace(server, weights=flatten(trainable_parameters(other).values(), device), index=index)
        for index, other in enumerate(others, 1)
    ]
    state = State.joined([State(spec.privacy.start(spec.method.start(s))) for s in servers])

    warnings = [*filter(None, [spec.note]), *spec.caveats, *_idle_clients(server), *held.warnings]
    warnings += start_notes + spec.privacy.warnings(state.server)
    if spec.train.mixed_precision and device.type != "cuda":
        warnings.append("Mixed precision needs CUDA, so this run used float32.")
    elif spec.train.mixed_precision and not has_bfloat16(device):
        warnings.append("Mixed precision needs an Ampere GPU or newer, so this run used float32.")
    if profiles and not profiles.trace:
        warnings.append("The devices' speeds are synthetic, not FedScale's.")
    fingerprint = "+".join(filter(None, [held.fingerprint, profiles and profiles.trace]))
    return Start(
        state,
        trainer,
        held.order,
        held.encoder,
        fingerprint,
        held.difference,
        warnings,
        held.client_names,
    )


def _take_over(network: Classifier, earlier: EarlierModel, spec: Spec) -> list[str]:
    """Give the network the weights that the run starts from, and return any note on that."""
    with located("start"):
        has_head = load_weights(exported_module(network), earlier.tensors, network.head)
    if not has_head:
        return ["The model that it starts from has other outputs, so the head is new."]
    theirs, ours = earlier.description.get("classes"), list(spec.dataset.class_names)
    if theirs and ours and theirs != ours:
        return ["The model that it starts from has as many classes, but under other names."]
    return []


def _idle_clients(server: Server) -> list[str]:
    federation, size = server.federation, server.federation.spec.train.batch_size
    clients = [federation.pooled] if federation.pooled else federation.clients
    idle = sum(not server.job(samples).steps for samples in clients)
    if idle == len(clients):
        raise UserError(
            f"train.batch_size: no client holds {size} samples, so none would train; "
            "lower it, or set `train.drop_last: false`"
        )
    note = f"{idle} of {len(clients)} clients hold less than one batch of {size} and take no step."
    return [note] if idle else []
