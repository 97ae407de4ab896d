"""FedBN as pFL-Bench's code has it (`_param_filter` in core/trainers/trainer.py)."""

from dataclasses import dataclass

from fedcore.plugin import FedBn


@dataclass(frozen=True)
class PflFedBn(FedBn):
    """A client that has never trained is scored with a running mean of 0 and a variance of 1."""

    name, title = "pfl-fedbn", "FedBN"
    replays = "pFL-Bench"

    @property
    def estimates_statistics(self) -> bool:
        return False
