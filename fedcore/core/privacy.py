"""A privacy mechanism clips and adds noise between a method's updates and the server."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.component import Component

if TYPE_CHECKING:
    from fedcore.core.job import Job
    from fedcore.core.spec import Spec
    from fedcore.core.state import Server, Step, Update


@dataclass(frozen=True)
class Privacy(Component):
    kind = "privacy"

    def start(self, server: Server) -> Server:
        return server

    def plan(self, job: Job, server: Server) -> Job:
        return job

    def protect(self, update: Update, server: Server) -> Update:
        return update

    def broadcast(self, step: Step, server: Server) -> Step:
        """The aggregate, before the method's server step sees it."""
        return step

    def guarantee(self, spec: Spec) -> dict[str, float]:
        return {}

    def warnings(self, server: Server) -> list[str]:
        """Footnotes that depend on the model and the data, given the server after `start`."""
        return []


@dataclass(frozen=True)
class NoPrivacy(Privacy):
    name, title = "none", "No noise"
