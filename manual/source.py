"""Reads what only the source code holds: comments, and annotations as they were written."""

import ast
import functools
import inspect
import io
import tokenize
from pathlib import Path
from typing import NamedTuple


class Declaration(NamedTuple):
    """An annotated name in the body of a class."""

    annotation: str
    default: str  # empty if there is none
    comment: str


@functools.cache
def _parsed(file: str) -> tuple[dict[str, ast.ClassDef], dict[int, tokenize.TokenInfo]]:
    """Return a file's classes by name, and its comments by line."""
    text = Path(file).read_text(encoding="utf-8")
    classes = {n.name: n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.ClassDef)}
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    comments = [token for token in tokens if token.type == tokenize.COMMENT]
    for_tools = ("# type:", "# fmt:", "# noqa")
    return classes, {c.start[0]: c for c in comments if not c.string.startswith(for_tools)}


def _node(cls: type) -> ast.ClassDef | None:
    if not cls.__module__.startswith("fedcore."):
        return None
    return _parsed(inspect.getfile(cls))[0].get(cls.__name__)


def docstring(cls: type) -> str:
    """Return the class's own docstring, and not one that it inherits or that `dataclass` made."""
    node = _node(cls)
    return (ast.get_docstring(node) or "") if node else ""


def _comment(cls: type, node: ast.stmt) -> str:
    """Return the comment beside a statement, or else that on the lines above it."""
    comments = _parsed(inspect.getfile(cls))[1]
    first = node.lineno
    while first - 1 in comments and comments[first - 1].line.lstrip().startswith("#"):
        first -= 1
    beside = [n for n in range(node.lineno, (node.end_lineno or 0) + 1) if n in comments]
    return " ".join(comments[n].string.lstrip("# ") for n in beside or range(first, node.lineno))


def declarations(cls: type) -> dict[str, Declaration]:
    """Return the annotated names in the class's own body."""
    found, node = {}, _node(cls)
    for each in node.body if node else ():
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name):
            annotation = ast.unparse(each.annotation)
            default = ast.unparse(each.value) if each.value else ""
            found[each.target.id] = Declaration(annotation, default, _comment(cls, each))
    return found


def comment_on(cls: type, name: str) -> str:
    """Return the comment on a field, from the nearest class that has one."""
    inherited = (declarations(base).get(name) for base in cls.__mro__)
    return next((each.comment for each in inherited if each and each.comment), "")


def methods(cls: type) -> dict[str, ast.FunctionDef]:
    """Return the public methods and properties in the class's own body."""
    node = _node(cls)
    functions = [each for each in node.body if isinstance(each, ast.FunctionDef)] if node else []
    return {each.name: each for each in functions if not each.name.startswith("_")}


def signature(function: ast.FunctionDef) -> str:
    decorators = "".join(f"@{ast.unparse(each)}\n" for each in function.decorator_list)
    returned = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    return f"{decorators}def {function.name}({ast.unparse(function.args)}){returned}"


def yaml_comments(path: Path) -> dict[str, str]:
    """Return each key's comment in a flat YAML file: that beside it, or else that above it."""
    found, above = {}, []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            above.append(line.lstrip("# "))
        elif line.strip():
            found[line.partition(":")[0]] = line.partition(" # ")[2] or " ".join(above)
        else:
            above = []
    return found
