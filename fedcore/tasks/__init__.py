"""Layer 2: the tasks, each with its metrics.

Importing a module registers the components in it.
"""

from fedcore.tasks import classification, generation, loss, multi_label, regression, scores  # noqa: F401
