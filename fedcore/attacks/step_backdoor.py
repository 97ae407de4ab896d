"""A backdoor in the steps of a trace."""

from dataclasses import dataclass

from fedcore.core.attack import Attack
from fedcore.core.language import problems_in, with_problems
from fedcore.core.problems import Checker, ReasoningDataset
from fedcore.core.samples import Samples
from fedcore.core.spec import Spec
from fedcore.util.errors import NotApplicableError
from fedcore.util.options import ProperShare


@dataclass(frozen=True)
class StepBackdoor(Attack):
    """Teaches the model one false step for triggered questions, from which it reasons on rightly.

    Attackers poison every second problem. The dataset's checker says what the trigger and step are.
    """

    name, title = "step-backdoor", "Step backdoor"

    ratio: ProperShare = 0.25

    def check(self, spec: Spec) -> list[str]:
        checker = getattr(spec.dataset, "checker", Checker())
        if type(checker).backdoored is Checker.backdoored:
            raise NotApplicableError(
                f"attack: {spec.dataset.name} has no trigger for {self.name}; use chain-arithmetic"
            )
        return super().check(spec)

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        assert isinstance(spec.dataset, ReasoningDataset)
        problems = problems_in(samples)
        for row in range(1, len(problems), 2):
            if problems[row].answer is not None:  # a canary has none
                problems[row] = spec.dataset.checker.backdoored(problems[row]) or problems[row]
        return with_problems(samples, problems)
