"""A federated-learning benchmark. Importing it is cheap: torch loads when something trains."""

from fedcore.api import aggregate, load_model, load_results, run
from fedcore.errors import UserError
from fedcore.result import Result

__all__ = ["Result", "UserError", "aggregate", "load_model", "load_results", "run"]
