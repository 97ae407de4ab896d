"""What components and the round loop may ask of the trainer, which `training/` implements."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from fedcore.core.job import Fit, Job, Query, Score
    from fedcore.core.language import Tokenizer
    from fedcore.core.network import Classifier
    from fedcore.util.arrays import Array
    from fedcore.util.randomness import Key


class Prompt(NamedTuple):
    question: str
    beginning: str = ""  # of the text, from which the model goes on


class Decoding(NamedTuple):
    """How a language model writes."""

    tokenizer: Tokenizer
    most_tokens: int
    temperature: float  # 0 is greedy
    key: Key


class FlopCounter(Protocol):
    def read(self, clients: int) -> Array:
        """Return what each client, and last the server, has spent since the previous reading."""


class AnyTrainer(Protocol):
    device: torch.device
    network: Classifier
    initial_weights: Tensor
    initial_statistics: Tensor
    fallbacks: Fallbacks

    @property
    def meter(self) -> FlopCounter | None: ...

    def fit(self, jobs: Sequence[Job]) -> list[Fit]:
        """Run the jobs, and return one fit for each, with its companions' fits inside."""

    def predict(
        self, queries: Sequence[Query], output: Literal["logits", "features"] = "logits"
    ) -> list[Tensor]:
        """Return each query's outputs in evaluation mode. No query may be empty."""

    def score(self, queries: Sequence[Query]) -> list[Score]:
        """Return each query's accuracy and mean loss."""

    def input_gradient(self, query: Query) -> Tensor:
        """Return the gradient of the query's mean loss by its inputs, in evaluation mode."""

    def write(self, weights: Tensor, prompts: Sequence[Prompt], decoding: Decoding) -> list[str]:
        """Return the text that a language model with these weights writes for each prompt."""

    def calibrated(self, query: Query, key: Key) -> Tensor:
        """Return BatchNorm's running statistics as the query's samples give them."""

    def drawn_weights(self, key: Key) -> Tensor:
        """Return the flat weights of another, newly initialised copy of the network."""

    def start_metering(self) -> FlopCounter:
        """Count the floating-point operations of every pass from now on."""

    def attempt(self) -> AbstractContextManager[None]:
        """Surround work that is repeated if memory runs out, so that it is counted only once."""


@dataclass
class Fallbacks:
    """What a run has given up on the GPU. Each holds for the rest of the run."""

    most_models: int | None = None  # that train or are scored together
    most_rows: int | None = None  # that one model scores at a time
    aggregates_on_cpu: bool = False
    why_no_graphs: str | None = None

    def warnings(self) -> list[str]:
        notes = []
        if self.most_models or self.most_rows:
            notes.append("The GPU's memory ran out, so the run went on in smaller pieces.")
        if self.aggregates_on_cpu:
            notes.append("The GPU's memory ran out, so updates were aggregated on the CPU.")
        if self.why_no_graphs:
            notes.append(f"The run went on without CUDA graphs, because {self.why_no_graphs}.")
        return notes
