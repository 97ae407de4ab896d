"""The models that a spec can name. Their networks need torch, and are imported when built."""

from fedcore.models import built_in, libraries  # noqa: F401
from fedcore.models.base import Model

__all__ = ["Model"]
