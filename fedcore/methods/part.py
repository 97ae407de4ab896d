"""A part changes some of the four steps of FedAvg, each from one value to another."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar

from fedcore.component import Component

if TYPE_CHECKING:
    from fedcore.engine.job import Fit, Job
    from fedcore.engine.state import Client, Server, Step, Update


class Stage(IntEnum):
    """Parts act in this order, however the user lists them."""

    LOSS = 1  # changes the local objective
    CORRECTION = 2  # corrects for client drift, with state on both sides
    SERVER = 3  # changes the server's step


@dataclass(frozen=True)
class Part(Component):
    kind = "method"

    stage: ClassVar[Stage] = Stage.LOSS

    def start(self, server: Server) -> Server:
        """Before the first round."""
        return server

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        """How a client of the cohort trains."""
        return job

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        """What it then sends and keeps."""
        return update

    def merge(self, step: Step, server: Server) -> Step:
        """What the server does with the aggregate."""
        return step
