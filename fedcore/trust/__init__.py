"""Attacks, and the aggregation rules that defend against them. Importing one registers it."""

from fedcore.trust import (  # noqa: F401
    averaging,
    backdoors,
    clipping,
    coordinatewise,
    data_poisoning,
    fang,
    model_poisoning,
    proxy,
    selection,
)
from fedcore.trust.aggregator import Aggregator, Context, Verdict
from fedcore.trust.attack import Attack, Sight
from fedcore.trust.privacy import Privacy

__all__ = ["Aggregator", "Attack", "Context", "Privacy", "Sight", "Verdict"]
