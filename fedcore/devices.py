"""The clients' hardware, and the virtual clock on which unequal devices answer."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedcore.component import Component
from fedcore.data import formats
from fedcore.data.formats import Array
from fedcore.data.sources import first_file
from fedcore.lazy import torch
from fedcore.options import PositiveShare, share_of
from fedcore.randomness import stream

if TYPE_CHECKING:
    from fedcore.engine.state import Server

TRACE = "fedscale/client_device_capacity"
_MEDIANS, _LOG_DEVIATIONS = (60, 8000), (0.7, 1.0)  # of the synthetic devices


class Profiles(NamedTuple):
    compute: Array  # ms for a sample's forward pass
    bandwidth: Array  # kbit/s
    keep: float  # the share of a round's clients that the server waits for
    trace: str | None = None  # the digest of the file that they came from

    def seconds(self, client: int, samples: int, bytes_moved: int) -> float:
        """Training a sample costs three forward passes."""
        computing = 3 * samples * self.compute[client] / 1000
        return float(computing + bytes_moved * 8 / 1024 / self.bandwidth[client])

    def busy(self, server: Server) -> list[int]:
        """Clients whose answer to an earlier round has yet to arrive."""
        if "clock" not in server.memory:
            return []
        return (server.memory["busy until"] > server.memory["clock"]).nonzero()[:, 0].tolist()

    def race(self, seconds: dict[int, float], server: Server) -> tuple[set[int], Server]:
        """Those who answer too late, and the server with its clock at the last answer it uses."""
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
        """How many of a round's updates arrive in time."""
        return asked

    def profiles(self, clients: int, seed: int, data_dir: Path | None) -> Profiles | None:
        return None


@dataclass(frozen=True)
class Equal(Devices):
    """The server waits for everyone, and there is no clock."""

    name, title = "equal", "Equal"


@dataclass(frozen=True)
class Unequal(Devices):
    """FedScale's measured phones (Lai et al., ICML 2022) if their file is there, or log-normal."""

    name, title = "unequal", "Unequal"
    aliases = ("hetero-device",)

    keep: PositiveShare = 0.8
    synthetic: bool = False  # even if the trace is there

    def heard(self, asked: int) -> int:
        return max(1, share_of(self.keep, asked))

    def profiles(self, clients: int, seed: int, data_dir: Path | None) -> Profiles:
        random = stream(seed, "devices")
        path = None if self.synthetic or data_dir is None else first_file(data_dir / TRACE)
        if path is None:
            drawn = random.lognormal(np.log(_MEDIANS), _LOG_DEVIATIONS, (clients, 2))
            return Profiles(drawn[:, 0], drawn[:, 1], self.keep)
        with formats.reading(path):
            content = path.read_bytes()
            devices = formats.unpickled(content).values()
            known = np.array([(d["computation"], d["communication"]) for d in devices], float)
            if not (known > 0).all():
                raise ValueError("a device has no speed")
            drawn = random.choice(known, clients, replace=clients > len(known))
        return Profiles(drawn[:, 0], drawn[:, 1], self.keep, hashlib.sha256(content).hexdigest())
