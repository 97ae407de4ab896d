"""Layer 2: the models. Their networks need torch, so each is imported when it is built.

Importing a module registers the components in it.
"""

from fedcore.models import built_in, language_models, libraries  # noqa: F401
