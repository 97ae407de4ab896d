"""The semantic backdoor as ATR-Bench's code has it (Attack/backdoor/utils.py)."""

from dataclasses import dataclass

from fedcore.plugin import Samples, SemanticBackdoor, Spec


@dataclass(frozen=True)
class AtrSemanticBackdoor(SemanticBackdoor):
    """An attacker's images are augmented once, and then stay the same for the whole run."""

    name, title = "atr-semantic-backdoor", "Semantic backdoor"
    replays = "ATR-Bench"

    def poison(self, samples: Samples, client: int, spec: Spec) -> Samples:
        if spec.train.augment:
            samples = samples.augmented_once((spec.seed, client, "augment once"))
        return super().poison(samples, client, spec)
