"""A part of a method changes some of the steps of FedAvg, and leaves the others as they are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar

from fedcore.core.component import Component
from fedcore.core.mixture import Prediction, mixed
from fedcore.util.errors import NotApplicableError

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fedcore.core.evaluator import Evaluations, Metrics
    from fedcore.core.job import Fit, Job
    from fedcore.core.network import Classifier
    from fedcore.core.spec import Spec
    from fedcore.core.state import Client, Held, Round, Server, Step, Update, Vectors
    from fedcore.util.arrays import Array

WEIGHTS = "the clients' weights"
LOCAL_STEP = "the local step"
GRADIENT = "where the local gradient is taken"
HEAD = "how the head trains"
SCORED_MODEL = "the model that a client is scored with"


class Stage(IntEnum):
    """Parts act in this order, however the user lists them."""

    MODELS = 0  # decides which models there are
    LOSS = 1  # changes the local objective
    CORRECTION = 2  # corrects for client drift, with state on both sides
    WEIGHTING = 3  # rescales or reweights the updates
    PRIVATE = 4  # keeps layers on the clients
    SERVER = 5  # changes the server's step
    REVIEW = 6  # looks at the new global model
    TUNING = 7  # acts only when a client is scored


@dataclass(frozen=True)
class Part(Component):
    """The base class of a method's parts. A subclass overrides only the hooks that it needs.

    Each hook gets a value and returns it, changed or not. A round calls `plan`, `report`, `survey`
    and `merge`, in this order. A part has no state of its own: what it must remember goes into a
    client's or the server's `memory`.
    """

    kind = "method"

    stage: ClassVar[Stage] = Stage.LOSS
    claims: ClassVar[tuple[str, ...]] = ()  # what it decides, and no other part of a method may
    gathers: ClassVar[bool] = False  # whether it needs all of a round's updates at once
    reads_target: ClassVar[bool] = False  # whether it sees the held-out domain's images
    validates_on_test: ClassVar[bool] = False  # whether clients validate on their domain's test set
    shapes_features: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = False
    personal: ClassVar[bool] = False  # whether it shows only when each client is scored apart
    assumes_sgd: ClassVar[str] = ""  # the reason, if it works with no other local optimiser
    broadcasts: ClassVar[tuple[str, ...]] = ()  # what clients read of the server's memory
    broadcasts_updates: ClassVar[bool] = False  # whether a client gets the whole cohort's models

    @property
    def estimates_statistics(self) -> bool:
        """Whether a client that never trained measures BatchNorm's statistics before scoring."""
        return False

    def check(self, spec: Spec) -> list[str]:
        for other in spec.method.parts:
            if other is not self and (shared := set(self.claims) & set(other.claims)):
                raise NotApplicableError(
                    f"method: {self.name} and {other.name} both decide {min(shared)}; use only one "
                    "of them"
                )
        if self.shapes_features and not spec.model.learns_features():
            raise NotApplicableError(
                f"method: {self.name} acts on learnt features, and this model learns none; use a "
                "model with a hidden layer"
            )
        if self.shapes_features and spec.model.built_in_option("freeze_body"):
            raise NotApplicableError(
                f"method: {self.name} acts on learnt features, and the body is frozen; remove "
                f"{self.name} or `model.freeze_body`"
            )
        if self.reads_target and spec.partition.target is None:
            raise NotApplicableError(
                f"method: {self.name} adapts to a held-out domain; set `partition.held_out`"
            )
        if self.needs_classes and not spec.dataset.classes:
            raise NotApplicableError(
                f"method: {self.name} needs one class label for each sample; use another method"
            )
        if self.assumes_sgd and spec.train.optimizer != "sgd":
            raise NotApplicableError(
                f"train.optimizer: {self.name} assumes SGD, because {self.assumes_sgd}; use sgd"
            )
        if self.stage in (Stage.CORRECTION, Stage.REVIEW) and (keeper := spec.keeps_layers):
            raise NotApplicableError(
                f"method: {self.name} needs whole models, and {keeper} keeps layers private; use "
                "only one of them"
            )
        return []

    def adapt(self, network: Classifier, spec: Spec) -> Classifier:
        """Return the network to train, such as this one with another head."""
        return network

    def private(self, network: Classifier) -> Iterable[nn.Module]:
        """Return the layers that stay with each client and are never sent."""
        return ()

    def shared_rounds(self) -> int:
        """Return for how many rounds at first its `private` layers still travel."""
        return 0

    def start(self, server: Server) -> Server:
        """Return the server as it should be before the first round."""
        return server

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        """Return the job that this client trains in this round."""
        return job

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        """Return what the client sends and keeps after training, whose outcome is `fit`."""
        return update

    def survey(self, updates: list[Update], server: Server) -> tuple[list[Update], Server]:
        """Return the round's updates with new weights, before the rule sees them.

        It is called only if the part sets `gathers`.
        """
        return updates, server

    def merge(self, step: Step, server: Server) -> Step:
        """Return the step that the server takes, given the aggregate of the updates."""
        return step

    def conclude(self, played: Round) -> Round:
        """Return the record of the last round, after any work that follows all training."""
        return played

    def scored_weights(self, weights: Tensor, memory: Vectors) -> Tensor:
        """Return the global weights to score and export, given the server's weights and memory."""
        return weights

    def before_scoring(self, held: list[list[Held]]) -> list[list[Vectors]]:
        """Return what each `held[model][client]` adds to its memory before it is scored."""
        return [[{} for _ in copies] for copies in held]

    def personalise(self, held: list[Held]) -> list[Held]:
        """Return the models that these clients, participants or unseen, are scored with."""
        return held


@dataclass(frozen=True)
class Ensemble(Part):
    """A part with several shared models, each of which plays the round as the only one would.

    `assign` and `mix` get a few clients at a time, as `held[model][client]`.
    """

    stage, claims, personal = Stage.MODELS, (SCORED_MODEL,), True
    divides: ClassVar[bool] = False  # whether a model gets only some of the cohort

    @property
    def models(self) -> int:
        raise NotImplementedError

    def assign(self, held: list[list[Held]]) -> list[list[Client]]:
        """Return for each model the clients that train it in this round."""
        raise NotImplementedError

    def mix(self, held: list[list[Held]]) -> Array:
        """Return each model's share in each client's prediction, as a (models, clients) array."""
        raise NotImplementedError

    def combine(self, votes: list[tuple[float, Tensor]], classifies: bool) -> Prediction:
        """Return a client's prediction, given each model's share and its outputs."""
        outputs = mixed(votes, classifies)
        return Prediction(outputs, outputs)


@dataclass(frozen=True)
class RoundChoice(Part):
    """Replaces the rule by which a personalised run stops and picks the round that it reports."""

    stage, claims, personal = Stage.TUNING, ("the reported round",), True

    def stopping_loss(self, losses: Array, sizes: Array, spec: Spec) -> float:
        """Return the loss that early stopping watches, given the clients' validation losses."""
        raise NotImplementedError

    def reported(self, participants: Evaluations, unseen: Evaluations, spec: Spec) -> Metrics:
        """Return metrics to report in place of those of the round of lowest validation loss."""
        raise NotImplementedError


@dataclass(frozen=True)
class Reweighting(Part):
    """A part that decides how much each client counts in the average."""

    stage, claims = Stage.WEIGHTING, (WEIGHTS,)

    def check(self, spec: Spec) -> list[str]:
        notes, rule = super().check(spec), spec.aggregator
        if not rule.weighs:
            notes.append(f"{rule.title} ignores the weights that {self.title} gives the clients.")
        return notes


@dataclass(frozen=True)
class FedAvg(Part):
    """Local SGD, then an average weighted by client size (McMahan et al., AISTATS 2017)."""

    name, title = "fedavg", "FedAvg"


@dataclass(frozen=True)
class Baseline(Part):
    """A part that trains without federation: each client alone, or on all data pooled."""

    stage, personal = Stage.MODELS, True
    pools: ClassVar[bool] = False

    def check(self, spec: Spec) -> list[str]:
        idle = {"mean", "none", "equal", "ft", self.name}
        parts = (part for part in spec.method.parts if part is not spec.method.round_choice)
        others = (
            *parts,
            spec.aggregator,
            spec.attack,
            spec.privacy,
            spec.devices,
            spec.compression,
        )
        if other := next((each for each in others if each.full_name not in idle), None):
            raise NotApplicableError(
                f"method: {self.name} sends nothing, so {other.full_name} has no meaning; remove "
                f"{other.full_name}"
            )
        return super().check(spec)
