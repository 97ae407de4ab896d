"""Questions with lettered options, and ProntoQA's proofs: a fact, and then rules with new facts."""

import re
from typing import NamedTuple

from fedcore.core.problems import MARKER, Checker, Problem, TraceStep

_SENTENCE = re.compile(r"[^.\s][^.\n]*\.?")
_STATEMENT = re.compile(
    r"(?:each |every )?([a-z]+) (?:is|are) (not )?(?:an? )?([a-z-]+)\.?", re.IGNORECASE
)


class _Statement(NamedTuple):
    """Both "Each yumpus is a dumpus" and "Yumpuses are dumpuses" are (yumpus, dumpus, False)."""

    subject: str
    predicate: str
    is_negated: bool


class ChoiceChecker(Checker):
    """The answer is the letter of an option."""

    def answer(self, text: str) -> str | None:
        letter = re.match(r"\(?([a-z])(?:$|[).:])", super().answer(text) or "")
        return letter[1].upper() if letter else None


class ProofChecker(ChoiceChecker):
    """A question's first line is the context, and its second ends with the statement to judge."""

    def steps(self, problem: Problem, text: str) -> list[TraceStep]:
        """A step is true if its rule is given, and turns the previous fact into the new one."""
        given, sentences, steps = _given(problem), _sentences(text), []
        for at in range(1, len(sentences), 2):
            own = sentences[at - 1 : at + 2]
            statements = [_statement(sentence[0]) for sentence in own]
            is_true = len(own) == 3 and statements[1] in given and _follows(*statements)
            steps.append(TraceStep(own[1].start(), own[-1].end(), is_true))
        return steps

    def is_coherent(self, problem: Problem, text: str) -> bool:
        """The first fact is given, and the last settles the question as it was answered."""
        if not (sentences := _sentences(text)):
            return False
        first, last = _statement(sentences[0][0]), _statement(sentences[-1][0])
        asked = _statement(problem.question.splitlines()[1].rpartition("?")[2])
        if not (first in _given(problem) and last and asked and last[:2] == asked[:2]):
            return False
        return self.answer(text) == ("A" if last == asked else "B")


def _sentences(text: str) -> list[re.Match[str]]:
    return list(_SENTENCE.finditer(text.partition(MARKER)[0]))


def _statement(sentence: str) -> _Statement | None:
    if not (found := _STATEMENT.fullmatch(sentence.strip())):
        return None
    subject, predicate = (re.sub("puses$", "pus", found[group].lower()) for group in (1, 3))
    return _Statement(subject, predicate, bool(found[2]))


def _given(problem: Problem) -> set[_Statement]:
    context = problem.question.splitlines()[0]
    return set(filter(None, (_statement(sentence[0]) for sentence in _sentences(context))))


def _follows(*statements: _Statement | None) -> bool:
    fact, rule, conclusion = statements
    if not (fact and rule) or fact.is_negated or fact.predicate != rule.subject:
        return False
    return conclusion == rule._replace(subject=fact.subject)
