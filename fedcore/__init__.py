"""A federated-learning benchmark. Importing it is cheap: torch loads when something trains."""

from fedcore.api import aggregate, load_model, load_results, run
from fedcore.core.result import Result
from fedcore.runs import resolve as _registers_the_built_in_components  # noqa: F401
from fedcore.util.errors import UserError

__all__ = ["Result", "UserError", "aggregate", "load_model", "load_results", "run"]
