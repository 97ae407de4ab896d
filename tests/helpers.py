"""Small specs, and federations whose every number can be worked out by hand."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from fedcore.core.method import Method
from fedcore.core.network import Classifier
from fedcore.core.part import Part
from fedcore.core.private_layers import PrivateLayers
from fedcore.core.samples import Samples
from fedcore.core.state import Federation, Server, State
from fedcore.data.store import Store
from fedcore.methods.distillation import TraceDistillation
from fedcore.methods.lora import LoraPart
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.runs.setup import set_up
from fedcore.simulation.rounds import play_round
from fedcore.training.trainer import Trainer

CPU = torch.device("cpu")
NORMALISED = {"name": "cnn", "channels": [4, 8], "hidden": 32}
# The methods that only a language model can take, and all the others.
LANGUAGE_METHODS = sorted(
    name
    for name, part in Part.registered().items()
    if issubclass(part, LoraPart | TraceDistillation)
)
METHODS = sorted(set(Part.registered()) - set(LANGUAGE_METHODS))
# Options that keep these components short.
BRIEFLY = {
    "a3fl": {"passes": 2},
    "crfl": {"votes": 2},
    "fltrust": {"epochs": 1},
    "fldetector": {"start": 0, "window": 1},
    "fedrep": {"head_epochs": 1},
    "fedbabu": {"epochs": 1},
    **{name: {"evaluations": 3} for name in ("optimal-ipm", "optimal-lie", "agr-tailored")},
}


def chains(**changes):
    """A short run of the reasoning protocol, which scores only a few problems."""
    given = {
        "dataset": "chain-arithmetic",
        "model": {"name": "tiny-transformer", "pretraining_steps": 2},
        "train": {"rounds": 2, "steps": 2, "batch_size": 8, "eval_samples": 8},
        "measure": {"self_consistency": False},
    }
    return overlay(given, changes)


def small(**changes):
    """A spec that trains in a fraction of a second."""
    train = {"rounds": 3, "epochs": 1, "batch_size": 32, "lr": 0.05}
    return overlay({"dataset": "optdigits", "train": train}, changes)


def personal(**changes):
    """The same under the pfl protocol: 10 clients, of which 2 are unseen and 4 train a round."""
    return small(protocol="pfl", **changes)


def suited(method, **changes):
    """A small spec in which this method has a meaning."""
    if Method.parse(method).reads_target:
        changes = overlay(
            {"dataset": "optdigits-domains", "partition": {"held_out": "bold"}}, changes
        )
    if any(part.personal for part in Method.parse(method).parts):
        model = NORMALISED if "fedbn" in method else "mlp"
        changes = overlay({"protocol": "pfl", "model": model}, changes)
        if Method.parse(method).baseline:  # it has nothing to attack or defend
            changes |= {"attack": "none", "aggregator": "mean"}
    return small(method=method, **changes)


def start(given, device=CPU, **options):
    return set_up(resolve(given), Store.open(), device, **options).state


def played(state, rounds=1):
    for _ in range(rounds):
        state = play_round(state).state
    return state


def command(*arguments, **options):
    line = [sys.executable, "-m", "fedcore", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)


class Rows:
    """A source of plain vectors."""

    views, device = 1, CPU

    def __init__(self, values):
        self.values = torch.as_tensor(values, dtype=torch.float32)
        self.size = self.values[0].numel()

    def take(self, rows, views=None):
        return self.values[rows]


class Offset(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.w = nn.Parameter(torch.tensor(start, dtype=torch.float32))

    def forward(self, targets):
        return self.w - targets


def half_square(batch):
    return batch.logits.square().sum(1).mean() / 2


@dataclass(frozen=True)
class Quadratic(Part):
    """With `Offset`, makes the loss of a sample b equal to (w - b)^2 / 2."""

    def plan(self, job, client, server):
        return replace(job, losses=(half_square,))


def federation(inputs, network, parts=(), after=(), labels=None, task=None, **given):
    """A state whose client k holds the rows `inputs[k]`, and that trains by plain SGD."""
    plain = {"steps": 1, "lr": 0.1, "momentum": 0, "weight_decay": 0}
    partition = {"name": "iid", "clients": len(inputs)}
    spec = resolve(overlay({"dataset": "optdigits", "partition": partition, "train": plain}, given))
    spec = replace(spec, method=Method((*parts, *spec.method.parts, *after)))
    if task:
        vars(spec)["task"] = task
    rows = np.concatenate(inputs)
    labels = np.zeros(len(rows), np.int64) if labels is None else np.concatenate(labels)
    everything = Samples.all_of(Rows(rows), labels)
    ends = np.cumsum([len(each) for each in inputs])
    clients = [everything.subset(part) for part in np.split(np.arange(len(rows)), ends[:-1])]
    trainer = Trainer(network, CPU, losses=spec.task.losses)
    fixed = Federation(spec, trainer, clients, everything, spec.attack.attackers(len(clients)))
    layers = [layer for part in spec.method.parts for layer in part.private(network)]
    fixed = replace(fixed, private=PrivateLayers.of(layers, network, CPU))
    server = Server(fixed, 0, trainer.initial_weights, trainer.initial_statistics)
    return State(spec.privacy.start(spec.method.start(server)))


def quadratic(targets, w=0.0, after=(), **given):
    """One weight; client k's samples are the numbers `targets[k]`."""
    inputs = [np.array(each, float).reshape(-1, 1) for each in targets]
    return federation(inputs, Classifier(Offset([w]), nn.Identity()), [Quadratic()], after, **given)
