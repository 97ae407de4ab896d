"""GSM8K's traces, whose steps are calculations such as `<<48/2=24>>`."""

import ast
import math
import operator
import re
from collections.abc import Callable

from fedcore.core.problems import MARKER, Checker, EditedTrace, Problem, TraceStep

_STEP = re.compile(r"<<(?P<equation>[^<>\n]*)(?P<closed>>>)?")
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_EXPRESSION = re.compile(r"[0-9.+\-*/() ]{1,200}")  # the limit keeps the parser's depth small
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


def calculated(expression: str) -> float | None:
    """Return the value of numbers joined by + - * / // and brackets, or None for other text."""
    expression = expression.replace(",", "").strip()
    if not _EXPRESSION.fullmatch(expression) or re.search(r"[0-9.)] *\(", expression):
        return None
    # Python's grammar has no leading zeros, and floats cannot grow without bound.
    in_floats = re.sub(_NUMBER, lambda number: repr(float(number[0])), expression)
    try:
        value = _value(ast.parse(in_floats, mode="eval").body)
    except (SyntaxError, KeyError, ZeroDivisionError):
        return None
    return value if math.isfinite(value) else None


def _value(node: ast.expr) -> float:
    """Compute a parsed expression. Anything but arithmetic raises a KeyError."""
    if isinstance(node, ast.Constant) and isinstance(node.value, float):
        return node.value
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS[type(node.op)](_value(node.operand))
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    raise KeyError(node)


class NumberChecker(Checker):
    """The answer is the first number after the marker, without commas."""

    def answer(self, text: str) -> str | None:
        line = super().answer(text) or ""
        number = re.search(rf"-?{_NUMBER}", line.replace(",", "").replace("$", ""))
        return _spelt(float(number[0])) if number else None


class CalculationChecker(NumberChecker):
    def steps(self, problem: Problem, text: str) -> list[TraceStep]:
        return [TraceStep(*step.span(), _are_equal(*_sides(step))) for step in _steps(text)]

    def is_coherent(self, problem: Problem, text: str) -> bool:
        """The last step's value is the answer."""
        steps, answer = _steps(text), self.answer(text)
        return bool(steps and answer and _are_equal(_sides(steps[-1])[1], float(answer)))

    def edited(self, problem: Problem, text: str) -> EditedTrace | None:
        steps = _steps(text)
        if not steps or (value := _sides(steps[0])[1]) is None:
            return None
        first, result = steps[0], _spelt(value + 1)
        expression = first["equation"].rpartition("=")[0]
        # GSM8K repeats each result after its step.
        return EditedTrace(f"{text[: first.start()]}<<{expression}={result}>>{result}")


def _steps(text: str) -> list[re.Match[str]]:
    return list(_STEP.finditer(text.partition(MARKER)[0]))


def _sides(step: re.Match[str]) -> tuple[float | None, float | None]:
    """Return the value of a step's expression, and the value that it states."""
    expression, equals, stated = step["equation"].rpartition("=")
    if not (equals and step["closed"]):
        return None, None
    return calculated(expression), calculated(stated)


def _are_equal(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and math.isclose(one, other, rel_tol=1e-6)


def _spelt(number: float) -> str:
    return f"{number:z.15g}"
