"""Layer 3: the attacks on the training data and on the updates.

Importing a module registers the components in it. A round has n clients, of whom f attack.
"""

from fedcore.attacks import (  # noqa: F401
    a3fl,
    adaptive,
    backdoors,
    data_poisoning,
    durable_backdoors,
    edge_case,
    fang,
    model_poisoning,
    step_backdoor,
)
