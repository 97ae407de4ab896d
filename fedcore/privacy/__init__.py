"""Layer 3: the privacy mechanisms.

Importing a module registers the components in it.
"""

from fedcore.privacy import dp_fedavg, dp_sgd, nbafl  # noqa: F401
