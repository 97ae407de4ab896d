"""Trace distillation, in which clients send text and no weights."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.language import problems_in, source_of
from fedcore.core.part import Part, Stage
from fedcore.core.problems import Problem, ReasoningDataset
from fedcore.core.spec import Spec
from fedcore.core.state import Round, Server, State
from fedcore.core.trainer import Prompt
from fedcore.util.errors import NotApplicableError

if TYPE_CHECKING:
    from torch import nn

    from fedcore.core.network import Classifier


@dataclass(frozen=True)
class TraceDistillation(Part):
    """Clients train alone, and then write traces for the public questions within their reach.

    The server keeps each question's commonest trace, and trains a new model on those for as many
    steps as `global-train` would. This is fedcore's own baseline.
    """

    name, title = "trace-distillation", "Trace distillation"
    stage, personal = Stage.MODELS, True

    def check(self, spec: Spec) -> list[str]:
        if not getattr(spec.dataset, "has_public_problems", False):
            raise NotApplicableError(
                f"method: {self.name} needs public questions, and {spec.dataset.name} has none; "
                "use chain-arithmetic"
            )
        others = [*spec.method.parts, spec.aggregator, spec.privacy, spec.devices, spec.compression]
        if spec.attack.tampers():
            others.append(spec.attack)
        for other in others:
            if other.full_name not in ("mean", "none", "equal", self.name):
                raise NotApplicableError(
                    f"method: {self.name} sends no weights, so {other.full_name} has no meaning; "
                    f"remove {other.full_name}"
                )
        return super().check(spec)

    def private(self, network: Classifier) -> Iterable[nn.Module]:
        return [network]

    def conclude(self, played: Round) -> Round:
        server = played.state.server
        federation, dataset = server.federation, server.federation.spec.dataset
        assert isinstance(dataset, ReasoningDataset)
        source, traces = source_of(federation.test), defaultdict(list)
        uploads = played.uploads.copy()
        for client, own in map(played.state.held, range(len(federation.clients))):
            public = dataset.within_reach(
                problems_in(client.samples), federation.problems["public"]
            )
            texts = own.write([Prompt(problem.question) for problem in public])
            # The public set may repeat a question, and a client still has one vote on it.
            for problem, text in dict(zip(public, texts, strict=True)).items():
                traces[problem].append(text)
            uploads[client.id] += sum(len(source.tokenizer.trace(text, False)) for text in texts)
        lessons = [
            Problem(problem.question, commonest(traces[problem]))
            for problem in federation.problems["public"]
            if problem in traces
        ]
        return replace(played, state=State(_student(server, lessons)), uploads=uploads)


def commonest(texts: list[str]) -> str:
    """Return the text that stands most often. A tie goes to the earliest."""
    return Counter(texts).most_common(1)[0][0]


def _student(server: Server, lessons: list[Problem]) -> Server:
    """Train the server's model, which still has its initial weights."""
    federation, student = server.federation, server
    samples = source_of(federation.test).of(lessons).samples()
    for round in range(federation.spec.train.rounds if lessons else 0):
        (fit,) = federation.trainer.fit([replace(student, round=round).job(samples, "student")])
        student = replace(student, weights=fit.weights)
    return student
