"""CPU operators in C for small models. The first axis of every weight and bias is the model."""

from fedcore.util.fused.compiler import library
from fedcore.util.fused.operators import WIDEST, conv_block, crops, dense

__all__ = ["WIDEST", "conv_block", "crops", "dense", "library"]
