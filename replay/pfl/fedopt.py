"""FedOpt as pFL-Bench's code has it (core/aggregator.py)."""

from dataclasses import dataclass, replace

from fedcore.plugin import FedOpt, Server, Step


@dataclass(frozen=True)
class PflFedOpt(FedOpt):
    """BatchNorm's running statistics stay at mean 0 and variance 1, and overwrite the clients'."""

    name, title = "pfl-fedopt", "FedOpt"
    replays = "pFL-Bench"

    def merge(self, step: Step, server: Server) -> Step:
        return replace(super().merge(step, server), statistics=server.statistics)
