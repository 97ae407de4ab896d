from dataclasses import dataclass

from fedcore.methods.part import Part


@dataclass(frozen=True)
class FedAvg(Part):
    """Local SGD, then an average weighted by client size (McMahan et al., AISTATS 2017)."""

    name, title = "fedavg", "FedAvg"
