"""Parsing the YAML that users write, with errors that give the line and how to fix it.

The dialect is PyYAML's: `yes`, `no`, `on` and `off` are booleans, but `y` and `n` are words.
ruamel.yaml has no such mode, and it overlooks a repeated key beside a merge key (`<<`).
"""

import re
from typing import Any

import yaml

from fedcore.util.errors import UserError
from fedcore.util.limits import MOST_YAML_VALUES


class _Loader(yaml.SafeLoader):
    """Also reads `1e-3` as a number."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
)


def parse_yaml(content: bytes) -> Any:
    """Return the value of a YAML or JSON document in UTF-8 or UTF-16, or raise UserError."""
    try:
        loader = _Loader(content)
        root = loader.get_single_node()
        if root is None:
            return None
        if _check_and_count(root, {}) > MOST_YAML_VALUES:
            raise _error_at(root, f"its aliases expand to over {MOST_YAML_VALUES:,} values")
        return loader.construct_document(root)
    except RecursionError:
        raise UserError(
            "the YAML is nested too deeply, or an alias refers to itself; use fewer levels, or "
            "remove the alias"
        ) from None
    except yaml.MarkedYAMLError as error:
        raise UserError(_describe(error, content)) from None
    except yaml.YAMLError:
        raise UserError("the file is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:  # the value only looked like a date or a number
        raise UserError(f"{error}; put the value in quotes") from None


def _check_and_count(node: yaml.Node, counts: dict[yaml.Node, int]) -> int:
    """Refuse repeated keys under the node, and count its values with every alias written out."""
    if isinstance(node, yaml.ScalarNode):
        return 1
    if node not in counts:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
            children = [child for pair in node.value for child in pair]
        counts[node] = 1 + sum(_check_and_count(child, counts) for child in children)
    return counts[node]


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                raise _error_at(key, f"the key '{key.value}' is repeated")
            seen.add(key.value)


def _error_at(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _describe(error: yaml.MarkedYAMLError, content: bytes) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    message = f"line {line}: {error.problem}"
    if error.context_mark and error.context_mark.line + 1 != line:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    # These two causes cannot be seen in an editor.
    nearby = b"".join(content.splitlines()[max(0, line - 2) : line])
    if b"\t" in nearby:
        return f"{message}; use spaces, not tabs"
    if "\N{NO-BREAK SPACE}".encode() in nearby:
        return f"{message}; a space here is a no-break one, so type it again"
    return f"{message}; fix the YAML"
