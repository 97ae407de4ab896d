"""Builds a run's network on the CPU, so that every device and method starts from the same one."""

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fedcore.core.job import Job
from fedcore.core.language import LanguageModel, ProblemSource
from fedcore.core.losses import MeanLoss
from fedcore.core.network import BASE, Classifier
from fedcore.core.problems import ReasoningDataset
from fedcore.core.settings import Train
from fedcore.core.spec import Spec
from fedcore.core.state import Vectors
from fedcore.data.store import Store
from fedcore.models import surgery
from fedcore.models.networks import Wrapped
from fedcore.training.backends import flatten
from fedcore.training.trainer import Trainer
from fedcore.util.errors import UserError
from fedcore.util.randomness import torch_seeded

_CPU = torch.device("cpu")


def build_network(spec: Spec, store: Store, index: int = 0) -> Classifier:
    """Return the network of one of the run's shared models."""
    key = (spec.seed, "initialise", index) if index else (spec.seed, "initialise")
    with torch_seeded(key, _CPU):
        network = spec.model.network(spec.dataset, store)
        network = network if isinstance(network, Classifier) else Wrapped(network)
        if isinstance(spec.model, LanguageModel):
            _pretrain(network, spec.model, spec, store)
            network = spec.model.adapted(network)
        if spec.model.built_in_option("group_norm"):
            surgery.use_group_norm(network)
        if spec.model.built_in_option("freeze_body"):
            surgery.freeze_body(network)
        for part in spec.method.parts:
            network = part.adapt(network, spec)
    return network


def exported_module(network: Classifier) -> nn.Module:
    """Return the module that a user gets, which for a model of their own is that model."""
    return network.body if isinstance(network, Wrapped) else network


def exported_name(network: Classifier, name: str) -> str:
    return name.removeprefix("body.") if isinstance(network, Wrapped) else name


def pretrained_base(spec: Spec, network: Classifier, device: torch.device) -> Vectors:
    """Return the base as an entry of the server's memory, if the run has trained it itself.

    Another processor would train it to other weights, so a checkpoint must hold it.
    """
    if not (isinstance(spec.model, LanguageModel) and spec.model.pretraining()):
        return {}
    frozen = (each for each in network.parameters() if not each.requires_grad)
    return {BASE: flatten(frozen, device)}


def _pretrain(network: Classifier, model: LanguageModel, spec: Spec, store: Store) -> None:
    """Train the whole network in place, if the model asks for that."""
    dataset, settings = spec.dataset, model.pretraining()
    assert isinstance(dataset, ReasoningDataset)
    if settings is None:
        return
    if not (problems := dataset.pretraining_problems(spec.seed)):
        raise UserError(
            f"model: {dataset.name} has no problems on which {model.name} could learn a base for "
            "its adapters; use causal-lm"
        )
    samples = ProblemSource(
        problems, model.tokenizer(dataset, store), dataset.target, _CPU
    ).samples()
    trainer, loss = Trainer(network, _CPU), MeanLoss.of_logits(spec.task.losses)
    start = trainer.initial_weights, trainer.initial_statistics
    job = Job(samples, *start, Train(**settings), (spec.seed, "pretrain"), (loss,))
    # A run on CUDA turns fused attention off, which would give it another base than the CPU's run.
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        trainer.backend.load(trainer.fit([job])[0].weights)
