"""The clients' hardware, and the virtual clock on which unequal devices answer."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedcore.core.data_files import first_file
from fedcore.core.devices import Devices, Profiles
from fedcore.data import formats
from fedcore.util.options import PositiveShare, share_of
from fedcore.util.randomness import stream

TRACE = "fedscale/client_device_capacity"
# Of the synthetic devices: milliseconds a sample, and kilobits a second.
_MEDIANS, _LOG_DEVIATIONS = (60, 8000), (0.7, 1.0)


@dataclass(frozen=True)
class Equal(Devices):
    """All devices are equally fast: the server waits for everyone, and there is no clock."""

    name, title = "equal", "Equal"


@dataclass(frozen=True)
class Unequal(Devices):
    """Devices differ in speed, and the server waits only for the fastest share `keep`.

    Speeds are drawn from FedScale's measured phones (Lai et al., ICML 2022) if their file is in the
    data folder, and from log-normal distributions if not.
    """

    name, title = "unequal", "Unequal"
    aliases = ("hetero-device",)

    keep: PositiveShare = 0.8
    synthetic: bool = False  # draw synthetic devices even if FedScale's file is there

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
