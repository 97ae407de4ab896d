"""A federated-learning benchmark. Importing it does not import torch; training something does."""

from fedcore import moved
from fedcore.api import aggregate, load_model, load_results, predict, run
from fedcore.core.result import Result
from fedcore.util.errors import UserError

__all__ = ["Result", "UserError", "aggregate", "load_model", "load_results", "predict", "run"]

moved.install()
