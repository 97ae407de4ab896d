"""Attacks, and the aggregation rules that defend against them. Importing one registers it."""

from fedcore.trust import (  # noqa: F401
    averaging,
    coordinatewise,
    data_poisoning,
    model_poisoning,
    selection,
)
from fedcore.trust.aggregator import Aggregator, Context, Verdict
from fedcore.trust.attack import Attack, Sight

__all__ = ["Aggregator", "Attack", "Context", "Sight", "Verdict"]
