"""The models that a spec can name. Their networks need torch, and are imported when built."""

from fedcore.models import libraries  # noqa: F401
from fedcore.models.base import Model
from fedcore.models.built_in import Linear, Mlp, ResNet18, ResNet34, ResNet50, SimpleCnn

__all__ = ["Linear", "Mlp", "Model", "ResNet18", "ResNet34", "ResNet50", "SimpleCnn"]
