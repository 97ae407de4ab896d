"""The base class of language models, and the source that turns problems into their tokens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from fedcore.core.model import Model, ModelFiles
from fedcore.core.problems import Problem, ReasoningDataset
from fedcore.core.samples import Samples
from fedcore.util.errors import UserError
from fedcore.util.lazy import torch
from fedcore.util.options import Count, Positive

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.network import Classifier

PADDING, PROMPT, TRACE = range(3)  # the part that a token plays in its row


class Tokenizer(Protocol):
    vocabulary_size: int
    longest: int  # tokens that the model can hold, of a prompt and its trace together

    def prompt(self, question: str) -> list[int]: ...

    def trace(self, text: str, is_complete: bool = True) -> list[int]:
        """Return the text's tokens. Those of a complete one end with the token that stops."""

    def text(self, tokens: list[int]) -> str: ...


@dataclass(frozen=True)
class LanguageModel(Model):
    """A model that writes text. Its `network` is a `Decoder`."""

    reads, normalisation = ("problems",), "layer"

    rank: Count | None = None  # of its LoRA adapters; without one, all of its weights train
    alpha: Positive | None = None  # adapters are scaled by alpha / rank, which is 2 unless given
    new_tokens: Count = 400  # the most that it writes for a problem

    @property
    def scale(self) -> float:
        return self.alpha / self.rank if self.alpha and self.rank else 2

    def tokenizer(self, dataset: ReasoningDataset, store: ModelFiles) -> Tokenizer:
        raise NotImplementedError

    def with_adapters(self) -> Self:
        """Return this model as a method that needs LoRA adapters gets it."""
        return replace(self, rank=self.rank or 8)

    def train_defaults(self) -> dict[str, Any]:
        """Return the settings of `train` that suit it."""
        return {}

    def pretraining(self) -> dict[str, Any] | None:
        """Return the settings of `train` for a base that it learns from the dataset, if it does."""
        return None

    def adapted(self, network: Classifier) -> Classifier:
        """Return the network with its base frozen and adapters added, after any pretraining."""
        return network


class ProblemSource:
    """Problems as rows of tokens, padded on the right.

    A batch is (problems, 2, tokens): each token's id, and whether it is PADDING, PROMPT or TRACE.
    So the loss never mistakes the token that ends a trace for padding, whatever their ids.
    """

    views, capturable = 1, True

    def __init__(
        self,
        problems: Sequence[Problem],
        tokenizer: Tokenizer,
        target: Callable[[Problem], str],
        device: torch.device,
    ) -> None:
        self.problems, self.tokenizer, self.device = problems, tokenizer, device
        self._target = target
        rows = [self._tokens(problem) for problem in problems]
        width = max((len(prompt) + len(trace) for prompt, trace in rows), default=1)
        table = np.zeros((len(rows), 2, width), np.int32)
        for (ids, parts), (prompt, trace) in zip(table, rows, strict=True):
            end = len(prompt) + len(trace)
            ids[:end] = prompt + trace
            parts[: len(prompt)], parts[len(prompt) : end] = PROMPT, TRACE
        self._table = torch.from_numpy(table).to(device)
        self.size = width * tokenizer.vocabulary_size // 4  # it is the logits that take memory

    def take(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        return self._table.index_select(0, rows).long()

    def samples(self) -> Samples:
        return Samples.all_of(self, np.zeros(len(self.problems), np.float32))

    def of(self, problems: Sequence[Problem]) -> ProblemSource:
        """Return a source like this one that holds other problems."""
        return ProblemSource(problems, self.tokenizer, self._target, self.device)

    def _tokens(self, problem: Problem) -> tuple[list[int], list[int]]:
        # They are tokenised apart, as a token could otherwise span the prompt's end.
        prompt = self.tokenizer.prompt(problem.question)
        trace = self.tokenizer.trace(self._target(problem))
        if (length := len(prompt) + len(trace)) > self.tokenizer.longest:
            raise UserError(
                f"model.tokens: the problem '{problem.question[:40]}…' takes {length} tokens, and "
                f"the model holds {self.tokenizer.longest}; raise `model.tokens`, or remove the "
                "problem"
            )
        return prompt, trace


def source_of(samples: Samples) -> ProblemSource:
    assert isinstance(samples.source, ProblemSource)
    return samples.source


def problems_in(samples: Samples) -> list[Problem]:
    problems = source_of(samples).problems
    return [problems[row] for row in samples.rows]


def with_problems(samples: Samples, problems: Sequence[Problem]) -> Samples:
    """Return samples of the same client that hold these problems in place of its own."""
    return replace(source_of(samples).of(problems).samples(), client=samples.client)
