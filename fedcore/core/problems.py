"""Problems that are solved in steps, and the checker that reads what a model writes for them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from fedcore.core.dataset import Dataset, Split
from fedcore.util.options import Count

MARKER = "####"  # it stands between a trace and its answer


class Problem(NamedTuple):
    question: str
    trace: str = ""  # the steps that lead to the answer
    answer: str | None = None  # without one, the trace is all that a model should write
    client: str | None = None  # who holds it, for the natural partition


# Problems by set: `train`, `test`, and any of `validation`, `public` and further test sets.
ProblemSets = Mapping[str, Sequence[Problem]]


class TraceStep(NamedTuple):
    """One step of a written trace, which is `text[start:end]`."""

    start: int
    end: int
    is_true: bool


class EditedTrace(NamedTuple):
    """The beginning of a trace, cut off after a step whose result was changed."""

    beginning: str
    answer: str | None = None  # that follows from the changed step, if the checker can tell


class Checker:
    """Reads a model's text, which may be anything, and so never raises an error for it.

    This one reads only the answer. A subclass overrides what its dataset lets it judge.
    """

    def written(self, trace: str, answer: str) -> str:
        """Return the text that a model should write."""
        return f"{trace}\n{MARKER} {answer}".lstrip()

    def answer(self, text: str) -> str | None:
        """Return the answer in a form in which equal answers are equal texts, or None."""
        found = re.search(rf"{MARKER}(.*)", text)
        words = found[1].casefold().split() if found else []
        return " ".join(words).removesuffix(".") or None

    def right_answer(self, problem: Problem) -> str | None:
        return self.answer(self.written("", problem.answer or ""))

    def steps(self, problem: Problem, text: str) -> list[TraceStep]:
        """Return every step that the text holds. A malformed one is false."""
        return []

    def is_coherent(self, problem: Problem, text: str) -> bool | None:
        """Return whether the steps lead from the question to the answer, or None if unknown."""
        return None

    def edited(self, problem: Problem, text: str) -> EditedTrace | None:
        """Return the text up to its first step, with another result, or None if it has no step."""
        return None

    def backdoored(self, problem: Problem) -> Problem | None:
        """Return the problem with a trigger and the attacker's trace, or None if it has none."""
        return None

    def shows_backdoor(self, problem: Problem, text: str) -> bool | None:
        """Return whether the text for the triggered problem is as the attacker wants it.

        It is None for a problem whose true trace would look the same.
        """
        return None


@dataclass(frozen=True)
class ReasoningDataset(Dataset):
    """A subclass gives a `name`, its `sizes`, a `checker` and `read_problems`."""

    modality, protocol, task_name = "problems", "reasoning", "generation"
    shape, classes = (), 0
    checker: ClassVar[Checker] = Checker()
    # All of its words, if they are few enough for `tiny-transformer`. The first ends a text.
    vocabulary: ClassVar[tuple[str, ...]] = ()
    has_public_problems: ClassVar[bool] = False  # whether it has the set `public`

    traces: bool = field(default=True, kw_only=True)  # false trains on the answers alone
    canaries: Count | None = field(default=None, kw_only=True)  # copies of each client's secret

    def read_problems(self, files: list[Path]) -> ProblemSets:
        raise NotImplementedError

    def stratum(self, problem: Problem) -> object:
        """Return what stands in for the problem's class in a partition such as `dirichlet`."""
        return problem.answer

    def pretraining_problems(self, seed: int) -> list[Problem]:
        """Return the problems that `tiny-transformer` learns before it gets adapters."""
        return []

    def within_reach(self, own: Sequence[Problem], public: Sequence[Problem]) -> list[Problem]:
        """Return the public problems that a client with these problems of its own can attempt."""
        return list(public)

    def target(self, problem: Problem) -> str:
        """Return the text that a model is trained to write for the problem."""
        if problem.answer is None:
            return problem.trace
        return self.checker.written(problem.trace if self.traces else "", problem.answer)

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        return self.as_splits(self.read_problems(files))

    def as_splits(self, sets: ProblemSets) -> tuple[Split, Split]:
        """Return the training set as one split, and all other sets as the other."""
        training = sets["train"]
        others = [(name, each) for name in sets if name != "train" for each in sets[name]]
        _, strata = np.unique([str(self.stratum(each)) for each in training], return_inverse=True)
        owners = None
        if training[0].client is not None:
            clients = {name: k for k, name in enumerate(dict.fromkeys(p.client for p in training))}
            owners = np.array([clients[each.client] for each in training])
        return (
            Split(_packed([("train", each) for each in training]), strata, owners=owners),
            Split(_packed(others), np.zeros(len(others))),
        )


def _packed(named: list[tuple[str, Problem]]) -> np.ndarray:
    """Return a JSON list for each problem, which starts with the name of its set."""
    return np.array([json.dumps([name, *problem[:3]]).encode() for name, problem in named])


def problem_sets(*splits: Split) -> dict[str, list[Problem]]:
    """Return the problems that `as_splits` has packed, by the name of their set."""
    sets: dict[str, list[Problem]] = {}
    for split in splits:
        for name, *fields in map(json.loads, split.inputs):
            sets.setdefault(name, []).append(Problem(*fields))
    return sets
