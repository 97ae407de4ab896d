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
        """Return the client's job with any changes that the mechanism needs."""
        return job

    def protect(self, update: Update, server: Server) -> Update:
        """Return the update as the client sends it, clipped and with noise."""
        return update

    def broadcast(self, step: Step, server: Server) -> Step:
        """Return the aggregate as the method's server step will see it."""
        return step

    def guarantee(self, spec: Spec) -> dict[str, float]:
        """Return the metrics that state the guarantee, such as `epsilon`."""
        return {}

    def warnings(self, server: Server) -> list[str]:
        """Return footnotes that depend on the model and the data. It is called after `start`."""
        return []


@dataclass(frozen=True)
class NoPrivacy(Privacy):
    name, title = "none", "No noise"
