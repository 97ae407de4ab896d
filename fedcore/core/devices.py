"""The clients' hardware, and the virtual clock on which unequal devices answer."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fedcore.core.component import Component
from fedcore.util.arrays import Array
from fedcore.util.lazy import torch
from fedcore.util.options import share_of

if TYPE_CHECKING:
    from fedcore.core.state import Server


class Profiles(NamedTuple):
    """The speed of each client's processor and network."""

    compute: Array  # ms for a sample's forward pass
    bandwidth: Array  # kbit/s
    keep: float  # the share of a round's clients that the server waits for
    trace: str | None = None  # the digest of the file that they came from

    def seconds(self, client: int, samples: int, bytes_moved: int) -> float:
        """Return the time of a client's round. Training a sample costs three forward passes."""
        computing = 3 * samples * self.compute[client] / 1000
        return float(computing + bytes_moved * 8 / 1024 / self.bandwidth[client])

    def busy(self, server: Server) -> list[int]:
        """Return the clients whose answer to an earlier round has yet to arrive."""
        if "clock" not in server.memory:
            return []
        return (server.memory["busy until"] > server.memory["clock"]).nonzero()[:, 0].tolist()

    def race(self, seconds: dict[int, float], server: Server) -> tuple[set[int], Server]:
        """Return the clients that answer too late, and the server with its clock moved on."""
        order = sorted(seconds, key=seconds.__getitem__)
        used = max(1, share_of(self.keep, len(order)))
        idle = server.weights.new_zeros(len(self.compute), dtype=torch.float64)
        busy = server.memory.get("busy until", idle).clone()
        busy[order] = server.memory.get("clock", 0) + busy.new_tensor(sorted(seconds.values()))
        clock = busy[order[used - 1]].clone()
        return set(order[used:]), server.remembering({"clock": clock, "busy until": busy})


@dataclass(frozen=True)
class Devices(Component):
    kind = "devices"

    def heard(self, asked: int) -> int:
        """Return how many of a round's updates arrive in time."""
        return asked

    def profiles(self, clients: int, seed: int, data_dir: Path | None) -> Profiles | None:
        return None
