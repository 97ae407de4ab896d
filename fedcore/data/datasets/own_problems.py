"""A user's own reasoning problems: a question, a trace, an answer and a client in each row."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fedcore.core.dataset import Split
from fedcore.core.problems import MARKER, Checker, Problem, ReasoningDataset
from fedcore.data.checkers.calculations import CalculationChecker, NumberChecker
from fedcore.data.checkers.proofs import ChoiceChecker
from fedcore.data.datasets.examples import Facts, draw_test
from fedcore.data.datasets.own import OwnData, UserPath
from fedcore.data.numbers import parse_number
from fedcore.data.records import Record, read_records
from fedcore.data.text_files import plain_name, plain_value
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.limits import MOST_PROBLEM_CHARACTERS
from fedcore.util.options import Name

_CHECKERS = {
    "text": Checker(),
    "number": NumberChecker(),
    "letter": ChoiceChecker(),
    "calculated": CalculationChecker(),  # numbers, after steps such as <<48/2=24>>
}


@dataclass(frozen=True)
class OwnProblems(OwnData, ReasoningDataset):  # type: ignore[misc, override]
    """A JSONL, JSON, CSV, TSV or Parquet file. A plugin's subclass may set its own `checker`."""

    name = "problems"

    path: UserPath
    test: UserPath | None = None  # a second file of the same form; otherwise a fifth is drawn
    question: Name = "question"
    answer: Name = "answer"
    trace: Name | None = None  # the field `trace` unless given, if the file has one
    client: Name | None = None  # likewise
    answers: Literal["text", "number", "letter", "calculated"] = "text"
    encoding: str | None = None  # detected unless given

    @property
    def checker(self) -> Checker:  # type: ignore[override]
        return _CHECKERS[self.answers]

    def files(self) -> list[Path]:
        return [Path(name) for name in (self.path, self.test) if name]

    def identity(self) -> dict[str, Any]:
        options = {"traces": self.traces, "canaries": self.canaries, "answers": self.answers}
        return super().identity() | options

    def examined(self, files: list[Path]) -> tuple[tuple[Split, Split], Facts]:
        training = self._read(files[0], has_clients=True)
        if self.test:
            test = self._read(files[1], has_clients=False)
        else:
            with located(files[0]):
                training, test = _with_test_drawn(training)
        notes = []
        asked = {problem.question for problem in training}
        if repeats := sum(problem.question in asked for problem in test):
            notes.append(f"Test questions that are also trained on: {repeats} of {len(test)}.")
        clients = {problem.client for problem in training} - {None}
        fingerprint = hashlib.sha256(json.dumps([training, test]).encode()).hexdigest()
        sizes = [len(training), len(test)]
        facts = Facts("problems", (), (), sizes, len(clients), fingerprint, notes=notes)
        return self.as_splits({"train": training, "test": test}), facts

    def _read(self, path: Path, has_clients: bool) -> list[Problem]:
        records = read_records(path, self.question, self.encoding)
        fields = {name for record in records for name in record.cells}
        with located(path):
            if not records:
                raise UserError("it holds no problem; check the file")
            for key in ("question", "answer", *(("trace", "client") if has_clients else ())):
                if (given := getattr(self, key)) and plain_name(given) not in fields:
                    hint = suggest(plain_name(given), sorted(fields))
                    raise UserError(f"dataset.{key}: there is no field '{given}'; {hint}")
            has_clients = has_clients and plain_name(self.client or "client") in fields
            return [self._problem(record, has_clients) for record in records]

    def _problem(self, record: Record, has_client: bool) -> Problem:
        def required(name: str) -> str:
            if not (cell := record.cells.get(plain_name(name))):
                raise UserError(f"{record.place} has no '{name}'; fill it in or remove the row")
            return cell

        question = required(self.question)
        # As in GSM8K, one field may hold the trace, the marker and the answer.
        worked, _, answer = required(self.answer).rpartition(MARKER)
        trace = record.cells.get(plain_name(self.trace or "trace")) or worked
        client = plain_value(required(self.client or "client")) if has_client else None
        problem = Problem(question, trace.partition(MARKER)[0].strip(), answer.strip(), client)
        if len(question) + len(trace) + len(answer) > MOST_PROBLEM_CHARACTERS:
            raise UserError(
                f"{record.place} has over {MOST_PROBLEM_CHARACTERS:,} characters; shorten it"
            )
        if "\n" in answer.strip():
            raise UserError(
                f"{record.place} has an answer of several lines; move the steps to a field "
                f"'trace', or write {MARKER} before the answer"
            )
        if isinstance(self.checker, NumberChecker):
            # The checker takes any text's first number, which is too lenient for a true answer.
            if (number := parse_number(answer.strip().removesuffix("."), ".")) is None:
                raise UserError(
                    f"{record.place} has the answer '{answer.strip()[:40]}', and `dataset.answers: "
                    f"{self.answers}` asks for a number such as 1200.5; correct one of them"
                )
            return problem._replace(answer=np.format_float_positional(number, trim="-"))
        if self.checker.right_answer(problem) is None:
            raise UserError(
                f"{record.place} has the answer '{answer.strip()[:40]}', which does not fit "
                f"`dataset.answers: {self.answers}`; correct one of them"
            )
        return problem


def _with_test_drawn(problems: list[Problem]) -> tuple[list[Problem], list[Problem]]:
    """Return the problems for training, and a fifth of each client's for the test."""
    _, groups = np.unique([str(problem.client) for problem in problems], return_inverse=True)
    is_test = draw_test(groups)
    if not is_test.any():
        raise UserError(f"its {len(problems)} problems leave none to test on; add more")
    rows = list(zip(problems, is_test, strict=True))
    return [each for each, tested in rows if not tested], [each for each, tested in rows if tested]
