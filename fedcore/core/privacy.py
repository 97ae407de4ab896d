"""A privacy mechanism clips and adds noise between a method's updates and the server."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from fedcore.core.component import Component

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.job import Job
    from fedcore.core.spec import Spec
    from fedcore.core.state import Server, Step, Update, Vectors

Received = tuple[list["Update"], "Tensor"]


@dataclass(frozen=True)
class Privacy(Component):
    kind = "privacy"

    usual_sampler: ClassVar[str] = "uniform"  # unless `train.sampler` is given

    def start(self, server: Server) -> Server:
        return server

    def plan(self, job: Job, server: Server) -> Job:
        """Return the client's job with any changes that the mechanism needs."""
        return job

    def protect(self, update: Update, server: Server) -> Update:
        """Return the update as the client sends it, clipped and with noise."""
        return update

    def added_bytes(self) -> int:
        """Return what the mechanism adds to the size of each upload."""
        return 0

    def received(self, updates: list[Update], deltas: Tensor, server: Server) -> Received:
        """Return the updates and their rows as the rule will see them, the attackers' too."""
        return updates, deltas

    def steps_without_updates(self, spec: Spec) -> bool:
        """Return whether `broadcast` and the server's step also follow an empty round."""
        return False

    def after_round(self, server: Server, cohort: list[int]) -> Vectors:
        """Return entries for the server's memory, once these clients have trained."""
        return {}

    def broadcast(self, step: Step, server: Server) -> Step:
        """Return the aggregate as the method's server step will see it."""
        return step

    def guarantee(self, spec: Spec) -> dict[str, float]:
        """Return the metrics that state the guarantee, such as `epsilon`."""
        return {}

    def spent(self, server: Server) -> dict[str, float]:
        """Return the same for a finished run, whose last server this is."""
        return self.guarantee(server.federation.spec)

    def warnings(self, server: Server) -> list[str]:
        """Return footnotes that depend on the model and the data. It is called after `start`."""
        return []


@dataclass(frozen=True)
class NoPrivacy(Privacy):
    name, title = "none", "No noise"
