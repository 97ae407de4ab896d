"""Layer 3: the attacks.

Importing a module registers the components in it.
"""

from fedcore.attacks import backdoors, data_poisoning, fang, model_poisoning  # noqa: F401
