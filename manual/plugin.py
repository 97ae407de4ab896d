"""Generates the reference of `fedcore.plugin`, and finds the example of each hook."""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

from markdown.extensions.toc import slugify

from fedcore import plugin
from fedcore.core.component import Component
from manual.examples import blocks
from manual.markup import prose, table
from manual.source import declarations, docstring, methods, signature

EXAMPLES = Path(__file__).parents[1] / "docs/hooks.md"
EXPORTS = {name: each for name in plugin.__all__ if type(each := vars(plugin)[name]) is type}

# The public methods that serve the engine, and that a plugin leaves alone. Any other is a hook.
_NOT_HOOKS = {
    "Component": "register is_built_in registered find parse full_name full_title slug to_dict "
    "built_in_option identity",
    "Aggregator": "bucket_size mixes_updates judge check_round",
    "Attack": "window acts_in tampers needs_training attackers suspects",
    "Partition": "target group_of require_enough",
    "ByLabel": "assign",
    "Model": "trained_normalisation",
    "Files": "places_in own_files copy_in",
    "Dataset": "output_size table_columns target_scale with_target_scale with_shape "
    "sample_numbers is_measured key knowing fitted cut",
    "OwnData": "load_from examined how_to_read facts with_facts survey modality classes "
    "class_names owner_names owners mean std",
    "ReasoningDataset": "as_splits",
    "Task": "predictions",
    "Metric": "suits",
}


def _is_built_in_component(cls: type) -> bool:
    """The default sampler and schedule have names, but are the base classes of their kinds."""
    return issubclass(cls, Component) and "name" in vars(cls) and "kind" not in vars(cls)


def base_classes() -> list[type]:
    """Return the exported base classes, each after the classes that it inherits hooks from."""
    bases = [
        cls
        for cls in EXPORTS.values()
        if issubclass(cls, Component | plugin.Evaluator | plugin.Checker)
        and not _is_built_in_component(cls)
    ]
    bases.sort(key=lambda cls: getattr(cls, "kind", "~"))  # evaluators and checkers come last
    ordered = dict.fromkeys(each for cls in bases for each in reversed(cls.__mro__))
    return [cls for cls in ordered if cls in bases or hooks(cls)]


def hooks(cls: type) -> dict[str, ast.FunctionDef]:
    """Return the methods for overriding that this class is the first to define."""
    if cls.__name__ == "Options":
        return {}
    others = _NOT_HOOKS.get(cls.__name__, "").split()
    return {
        name: function
        for name, function in methods(cls).items()
        if name not in others and not any(name in methods(base) for base in cls.__mro__[1:])
    }


def examples(markdown: str) -> dict[tuple[type, str], str]:
    """Return the heading of the first example that overrides each method of each class."""
    found: dict[tuple[type, str], str] = {}
    known = {name: cls.__mro__ for name, cls in EXPORTS.items()}
    for heading, text in re.findall(r"^##+ (.*)\n((?:(?!##+ ).*\n)*)", markdown, re.MULTILINE):
        code = "".join(block.text for block in blocks(text) if block.language == "python")
        for node in ast.parse(code).body:
            if isinstance(node, ast.ClassDef):
                bases = (known.get(ast.unparse(base), ()) for base in node.bases)
                known[node.name] = tuple(cls for lineage in bases for cls in lineage)
                names = [each.name for each in node.body if isinstance(each, ast.FunctionDef)]
                found = {(c, name): heading for c in known[node.name] for name in names} | found
    return found


def _attributes(cls: type) -> Iterator[str]:
    """Yield a table of the class attributes, and one of the fields."""
    rows: dict[bool, list[list[str]]] = {True: [], False: []}
    for name, (annotation, default, comment) in declarations(cls).items():
        of_class = re.fullmatch(r"ClassVar\[(.*)\]", annotation)
        kind = of_class[1] if of_class else annotation
        shown = re.sub(r"field\(default(?:=(\w+)|_factory=(\w+)).*", _field_default, default)
        rows[bool(of_class)].append(
            [f"`{name}`", f"`{kind}`", f"`{shown}`" if shown else "", prose(comment)]
        )
    yield table(("Class attribute", "Type", "Default", "Meaning"), rows[True])
    field = "Option" if issubclass(cls, Component) else "Field"
    yield table((field, "Type", "Default", "Meaning"), rows[False])


def _field_default(match: re.Match[str]) -> str:
    return match[1] or f"{match[2]}()"


def _function(function: ast.FunctionDef) -> Iterator[str]:
    yield f"```python\n{signature(function)}\n```"
    yield prose(ast.get_docstring(function) or "")


def _links(classes: list[type]) -> str:
    return ", ".join(f"[`{cls.__name__}`](#{cls.__name__.lower()})" for cls in classes)


def sections() -> Iterator[str]:
    bases, shown_in = base_classes(), examples(EXAMPLES.read_text(encoding="utf-8"))
    yield "## Base classes"
    for cls in bases:
        yield f"### `{cls.__name__}`"
        yield prose(docstring(cls))
        if parents := [each for each in cls.__mro__[1:] if each in bases]:
            yield f"It inherits the attributes and hooks of {_links(parents)}."
        if cls.__name__ not in EXPORTS:
            yield "A plugin gets this class through one of its subclasses."
        yield from _attributes(cls)
        for name, function in hooks(cls).items():
            yield f"#### `{cls.__name__}.{name}`"
            yield from _function(function)
            if heading := shown_in.get((cls, name)):
                yield f"Example: [{heading}](../hooks.md#{slugify(heading, '-')})."

    yield "## Built-in components to subclass"
    built_in: list[type[Component]] = [
        cls for cls in EXPORTS.values() if _is_built_in_component(cls)
    ]
    yield ", ".join(f"[`{c.__name__}`](components.md#{c.kind}-{c.name})" for c in built_in)

    yield "## Other classes and functions"
    for name in plugin.__all__:
        each = vars(plugin)[name]
        if name == "torch" or each in (*bases, *built_in):
            continue
        if inspect.isfunction(each):
            yield f"### `{name}`"
            (node,) = ast.parse(inspect.getsource(each)).body
            assert isinstance(node, ast.FunctionDef)
            yield from _function(node)
        elif inspect.isclass(each):
            yield f"### `{name}`"
            yield prose(docstring(each))
            yield ", ".join(f"`{member}`" for member in getattr(each, "__members__", ()))
            yield from _attributes(each)
            for function in methods(each).values():
                yield from _function(function)
