"""The runs that pFL-Bench labels FedBN, but whose stored settings keep no layer private."""

from dataclasses import dataclass

from fedcore.plugin import Part, Stage


@dataclass(frozen=True)
class PflSharedNorms(Part):
    """The normalisation layers are averaged like all others, so this is FedAvg."""

    name, title = "pfl-shared-norms", "FedBN"
    replays = "pFL-Bench"
    stage = Stage.PRIVATE
