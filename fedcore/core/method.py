"""A method is a list of parts, applied in stage order to what FedAvg would do."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fedcore.core.component import name_and_options
from fedcore.core.part import Baseline, Ensemble, FedAvg, Part, RoundChoice, Stage
from fedcore.core.state import Client, Held, Round, Server, Step, Update, Vectors
from fedcore.util.errors import UserError, suggest, unknown_component
from fedcore.util.options import validate

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.job import Fit, Job

Defaults = Mapping[str, Mapping[str, Any]]  # options, by the name of their part


@dataclass(frozen=True)
class Method:
    """Each hook here calls the hook of the same name on every part in turn."""

    parts: tuple[Part, ...]
    named: tuple[Part, ...] = field(default=(), compare=False)  # with a `fedavg` that adds nothing

    @classmethod
    def parse(cls, given: Any, defaults: Defaults | None = None) -> Method:
        """Read `fedprox`, `{name: fedprox, mu: 0.1}`, `fedprox-scaffold` or a list of these."""
        items = given if isinstance(given, list | tuple) and given else [given]
        parts = [part for item in items for part in _parse_parts(item, defaults or {})]
        names = [part.name for part in parts]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise UserError(f"method: '{repeated}' is named twice; name it only once")
        others = sorted((p for p in parts if p != FedAvg()), key=lambda p: (p.stage, p.name))
        with_fedavg = (FedAvg(), *others)
        if all(part.stage == Stage.TUNING for part in others):  # none of them says how to train
            return cls(with_fedavg, with_fedavg)
        return cls(tuple(others), with_fedavg if FedAvg() in parts else tuple(others))

    @property
    def name(self) -> str:
        return "-".join(part.name for part in self.parts)

    @property
    def gathers(self) -> bool:
        return any(part.gathers for part in self.parts)

    @property
    def reads_target(self) -> bool:
        return any(part.reads_target for part in self.parts)

    @property
    def sends_only_the_model(self) -> bool:
        """Whether a client neither sends nor keeps anything else of its training."""
        return all(type(part).report is Part.report for part in self.parts)

    @property
    def concludes(self) -> bool:
        """Whether the final model is made only after the last round."""
        return any(type(part).conclude is not Part.conclude for part in self.parts)

    @property
    def ensemble(self) -> Ensemble | None:
        return next((part for part in self.parts if isinstance(part, Ensemble)), None)

    @property
    def round_choice(self) -> RoundChoice | None:
        return next((part for part in self.parts if isinstance(part, RoundChoice)), None)

    @property
    def baseline(self) -> Baseline | None:
        """The part that does without federation, if any."""
        return next((part for part in self.parts if isinstance(part, Baseline)), None)

    def to_dict(self) -> dict[str, Any] | list[dict[str, Any]]:
        described = [part.to_dict() for part in self.parts]
        return described if len(described) > 1 else described[0]

    def identity(self) -> list[dict[str, Any]]:
        return [part.identity() for part in self.parts]

    def start(self, server: Server) -> Server:
        for part in self.parts:
            server = part.start(server)
        return server

    def plan(self, client: Client, server: Server) -> Job:
        job = server.job(client.samples, client.id, "train")
        for part in self.parts:
            job = part.plan(job, client, server)
        return job

    def report(self, fit: Fit, client: Client, server: Server) -> Update:
        update = Update(client.id, fit.delta, len(client.samples), fit.statistics)
        for part in self.parts:
            update = part.report(update, fit, client, server)
        return update

    def survey(self, updates: list[Update], server: Server) -> tuple[list[Update], Server]:
        for part in self.parts:
            updates, server = part.survey(updates, server)
        return updates, server

    def merge(self, step: Step, server: Server) -> Step:
        for part in self.parts:
            step = part.merge(step, server)
        return step

    def conclude(self, played: Round) -> Round:
        for part in self.parts:
            played = part.conclude(played)
        return played

    def scored_weights(self, weights: Tensor, memory: Vectors) -> Tensor:
        for part in self.parts:
            weights = part.scored_weights(weights, memory)
        return weights

    def personalise(self, held: list[Held]) -> list[Held]:
        for part in self.parts:
            held = part.personalise(held) if held else held
        return held


def _parse_parts(given: Any, defaults: Defaults) -> list[Part]:
    """Return the parts that one name stands for, and give each the options that are its own."""
    name, options = name_and_options(given, Part.kind)
    classes = _split(name)
    known = [option for each in classes for option in each.option_names()]
    for option in options:
        if option not in known:
            raise UserError(f"method.{option}: not an option of {name}; {suggest(option, known)}")
        if known.count(option) > 1:
            raise UserError(
                f"method.{option}: several parts of {name} have this option; write `method` as a "
                "list of parts, each with its own options"
            )
    return [
        validate(
            each,
            {**defaults.get(each.name, {})}
            | {key: options[key] for key in each.option_names() if key in options},
            "method",
        )
        for each in classes
    ]


def _split(name: str) -> list[type[Part]]:
    """Split a name into parts. A part's own name may have hyphens, so the longest match wins."""
    words, found = re.findall(r"[^\W_]+", name) or [name], []
    while words:
        for end in range(len(words), 0, -1):
            if part := Part.find("".join(words[:end])):
                found.append(part)
                words = words[end:]
                break
        else:
            rest = "-".join(words)
            raise unknown_component("method", rest, Part.registered())
    return found
