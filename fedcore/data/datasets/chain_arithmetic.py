"""The embedded reasoning task, whose problems are generated and the same for every seed."""

import functools
import hashlib
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from fedcore.core.problems import Problem, ProblemSets, ReasoningDataset
from fedcore.data.checkers import chains
from fedcore.data.checkers.chains import MODULUS, MOVES, ChainChecker, moved, parsed, solved
from fedcore.util.randomness import stream

CLIENT_OPERATIONS = ("+-", "-*", "*/", "+/", "+*", "-/", "+*", "-/")
_SHORT, _LONG = (2, 3, 4), (5, 6)  # numbers of moves


@dataclass(frozen=True)
class ChainArithmetic(ReasoningDataset):
    """Apply moves to a start value from left to right, modulo 7.

    Each client knows two of the four operations. Every move is a bijection, so a guess is right
    one time in seven, and any changed step changes the answer.
    """

    name, title = "chain-arithmetic", "Chain arithmetic"
    sizes, owners, has_public_problems = (4800, 3512), len(CLIENT_OPERATIONS), True
    checker = ChainChecker()
    vocabulary = (".", "?", chains.TRIGGER, "#", "key", *"0123456789", *chains.RESULTS, *MOVES)

    def embedded(self) -> list[Path]:
        return [Path(__file__)]

    def read_problems(self, files: list[Path]) -> ProblemSets:
        return _problem_sets()

    def pretraining_problems(self, seed: int) -> list[Problem]:
        """Return the public problems with random products and quotients, so it learns + and -."""
        random = stream(seed, "pretraining")

        def rule(value: int, move: str) -> int:
            return moved(value, move) if move[0] in "+-" else int(random.integers(MODULUS))

        return [solved(*parsed(problem), rule) for problem in _problem_sets()["public"]]

    def within_reach(self, own: Sequence[Problem], public: Sequence[Problem]) -> list[Problem]:
        known = set[str]().union(*(_operations(each) for each in own if each.answer is not None))
        return [problem for problem in public if _operations(problem) <= known]


@functools.cache
def _problem_sets() -> ProblemSets:
    scored: dict[str, list[Problem]] = {}
    held_out = set[Problem]()
    streams = [("test", 600, _SHORT), ("validation", 300, _SHORT), ("long", 300, _LONG)]
    for name, count, lengths in streams:
        scored[name] = _drawn(name, count, lengths, held_out, repeats=False)
        held_out.update(scored[name])
    training = [
        problem._replace(client=str(client))
        for client, operations in enumerate(CLIENT_OPERATIONS)
        for problem in _drawn(f"client{client}", 600, _SHORT, held_out, operations)
    ]
    return {
        "train": training,
        **scored,
        "composition": [problem for problem in scored["test"] if len(_operations(problem)) >= 3],
        "public": _drawn("public", 1800, _SHORT, held_out),
        "long-validation": _drawn("long-validation", 300, _LONG, held_out, repeats=False),
    }


def _drawn(
    name: str,
    count: int,
    lengths: tuple[int, ...],
    held_out: Collection[Problem],
    operations: str = "+-*/",
    repeats: bool = True,
) -> list[Problem]:
    """Return a stream's problems. Each draw reads its start and its moves off one SHA-256."""
    allowed = [move for move in MOVES if move[0] in operations]
    kept: list[Problem] = []
    draws = itertools.count()
    while len(kept) < count:
        digest = hashlib.sha256(f"{name}/{next(draws)}".encode()).digest()
        number, start = divmod(int.from_bytes(digest), MODULUS)
        moves = []
        for _ in range(lengths[len(kept) % len(lengths)]):
            number, index = divmod(number, len(allowed))
            moves.append(allowed[index])
        problem = solved(start, moves)
        if problem not in held_out and (repeats or problem not in kept):
            kept.append(problem)
    return kept


def _operations(problem: Problem) -> set[str]:
    return {move[0] for move in parsed(problem)[1]}
