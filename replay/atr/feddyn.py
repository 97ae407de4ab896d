"""FedDyn as ATR-Bench's code has it (Local/FedDynLocal.py)."""

from dataclasses import dataclass

from fedcore.plugin import Part


@dataclass(frozen=True)
class AtrFedDyn(Part):
    """This is FedAvg, because the server only averages and the client gets no further gradient.

    The code computes the penalty on the global model's weights, and not on the client's.
    """

    name, title = "atr-feddyn", "FedDyn"
    replays = "ATR-Bench"
