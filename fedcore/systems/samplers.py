"""Other ways than the uniform one to choose a round's clients."""

from dataclasses import dataclass

from numpy.random import Generator

from fedcore.core.settings import Sampler


@dataclass(frozen=True)
class Poisson(Sampler):
    """Every client joins by itself with the probability `train.sample_rate`, so none may."""

    name, title = "poisson", "Poisson"

    def draw(self, order: list[int], size: int, rate: float, random: Generator) -> list[int]:
        return [client for client in order if random.random() < rate]
