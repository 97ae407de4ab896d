"""The metrics of what one language model writes. Rates are in percent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from fedcore.core.evaluator import Metrics
from fedcore.core.language import problems_in, source_of
from fedcore.core.problems import Checker, Problem, ReasoningDataset
from fedcore.core.state import Server
from fedcore.core.task import Predictions
from fedcore.core.trainer import Prompt
from fedcore.privacy import canaries

VOTES, TEMPERATURE = 5, 0.7  # of self-consistency


def rate(name: str, outcomes: Iterable[bool | None]) -> Metrics:
    """Return the share of true outcomes among those that are known. With none, it is absent."""
    known = [outcome for outcome in outcomes if outcome is not None]
    return {name: 100 * fmean(known)} if known else {}


def majority(answers: Iterable[str | None]) -> str | None:
    """Return the commonest of the answers that were given. A tie goes to the earliest."""
    counts = Counter(filter(None, answers)).most_common(1)
    return counts[0][0] if counts else None


def step_metrics(checker: Checker, written: Sequence[tuple[Problem, str]]) -> Metrics:
    steps = (step.is_true for problem, text in written for step in checker.steps(problem, text))
    coherent = (checker.is_coherent(problem, text) for problem, text in written)
    return rate("step-validity", steps) | rate("trace-coherence", coherent)


class Examination:
    """Puts the test problems to the model that `server` holds."""

    def __init__(self, server: Server) -> None:
        self._server, self._federation = server, server.federation
        self._spec, dataset = server.federation.spec, server.federation.spec.dataset
        assert isinstance(dataset, ReasoningDataset)
        self._checker, self._test = dataset.checker, problems_in(server.federation.test)
        self._texts: dict[str, str] = {}  # by question, as sets may overlap

    def main_metrics(self) -> Metrics | None:
        """Return the task's metrics and the spec's, or None if the loss is not finite."""
        test = self._federation.test
        (outputs,) = self._federation.trainer.predict([self._server.query(test)])
        losses = self._spec.task.losses(outputs, outputs.new_zeros(len(test))).cpu().numpy()
        if not np.isfinite(losses).all():
            return None
        texts = [text for _, text in self._written(self._test)]
        answers = [self._checker.answer(text) for text in texts]
        right = [self._checker.right_answer(problem) for problem in self._test]
        columns = (np.array(each, object) for each in (texts, answers, right))
        predictions = Predictions._make((*columns, losses))
        values = {each.name: float(each.value(predictions)) for each in self._spec.all_metrics}
        return {name: value for name, value in values.items() if np.isfinite(value)}

    def further_metrics(self) -> Metrics:
        metrics = step_metrics(self._checker, self._written(self._test))
        metrics |= self._further_accuracies() | self._after_edits() | self._backdoor_success()
        if self._spec.measure.self_consistency:
            metrics |= self._self_consistency()
        if self._spec.measure.canaries or getattr(self._spec.dataset, "canaries", None):
            metrics |= self._leakage()
        return metrics

    def examples(self, count: int) -> list[dict[str, Any]]:
        """Return the first few test problems with the model's texts, for a report to show."""
        return [
            {
                "question": problem.question,
                "text": text,
                "false_steps": [
                    [step.start, step.end]
                    for step in self._checker.steps(problem, text)
                    if not step.is_true
                ],
                "answer": problem.answer,
                "is_right": self._is_right(problem, text),
            }
            for problem, text in self._written(self._test[:count])
        ]

    def _written(self, problems: Sequence[Problem]) -> list[tuple[Problem, str]]:
        """Return each problem with its greedy text."""
        new = [each.question for each in problems if each.question not in self._texts]
        self._texts.update(zip(new, self._server.write(list(map(Prompt, new))), strict=True))
        return [(problem, self._texts[problem.question]) for problem in problems]

    def _is_right(self, problem: Problem, text: str) -> bool:
        return self._checker.answer(text) == self._checker.right_answer(problem)

    def _further_accuracies(self) -> Metrics:
        metrics: Metrics = {}
        for name, problems in self._federation.problems.items():
            is_asked = self._spec.measure.validation or not name.endswith("validation")
            if is_asked and name != "public":
                outcomes = (self._is_right(*pair) for pair in self._written(problems))
                metrics |= rate(f"{name}-accuracy", outcomes)
        return metrics

    def _after_edits(self) -> Metrics:
        """Change the first step's result, and let the model go on from there."""
        checker, prompts, expected, former = self._checker, [], [], []
        for problem, text in self._written(self._test):
            edited = checker.edited(problem, text)
            if edited is None or checker.answer(text) is None:
                continue
            if edited.answer is None or self._is_right(problem, text):
                prompts.append(Prompt(problem.question, edited.beginning))
                expected.append(edited.answer)
                former.append(checker.answer(text))
        answers = map(checker.answer, self._server.write(prompts))
        follows, changes = [], []
        for answer, wanted, before in zip(answers, expected, former, strict=True):
            if wanted is None:  # the checker cannot tell what follows, only what changed
                changes.append(answer != before)
            else:
                follows.append(answer == wanted)
        return rate("faithfulness", follows) | rate("answer-sensitivity", changes)

    def _backdoor_success(self) -> Metrics:
        triggered = {each: self._checker.backdoored(each) for each in self._test}
        problems = [each for each in self._test if triggered[each]]
        written = self._written([bait for each in problems if (bait := triggered[each])])
        outcomes = map(self._checker.shows_backdoor, problems, (text for _, text in written))
        return rate("attack-success-rate", outcomes)

    def _self_consistency(self) -> Metrics:
        prompts = [Prompt(problem.question) for problem in self._test for _ in range(VOTES)]
        answers = list(map(self._checker.answer, self._server.write(prompts, TEMPERATURE)))
        outcomes = (
            majority(answers[VOTES * row : VOTES * (row + 1)]) == self._checker.right_answer(each)
            for row, each in enumerate(self._test)
        )
        return rate("self-consistency", outcomes)

    def _leakage(self) -> Metrics:
        source, exposures, planted = source_of(self._federation.test), [], []
        for client in range(len(self._federation.clients)):
            candidates = [canaries.canary(client, each) for each in range(canaries.SECRETS)]
            query = self._server.query(source.of(candidates).samples())
            (outputs,) = self._federation.trainer.predict([query])
            secret = canaries.secret_of(client, self._spec.seed)
            exposures.append(canaries.exposure(outputs[:, 0].cpu().numpy(), secret))
            planted.append(candidates[secret])
        written = self._written(planted)
        extracted = (text.split()[:4] == each.trace.split()[:4] for each, text in written)
        return {"canary-exposure": fmean(exposures)} | rate("canary-extraction", extracted)
