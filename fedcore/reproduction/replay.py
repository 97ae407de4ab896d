"""Turns a run as its methods are defined into the run that a paper's code makes of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedcore.core.component import Component
from fedcore.core.spec import Spec
from fedcore.reproduction.cells import listed, require_keys, require_known
from fedcore.runs.overlay import overlay
from fedcore.runs.plugins import load
from fedcore.runs.resolve import resolve
from fedcore.util.errors import UserError, located
from fedcore.util.files import read_yaml, reading_from
from fedcore.util.options import Options, validate

_WHERE_KEYS = ("protocol", "dataset", "model", "method", "named", "aggregator", "attack")


@dataclass(frozen=True)
class Variant(Options):
    """Where one plugin applies, and what it takes the place of. See docs/replay.md."""

    file: str
    where: dict[str, str | list[str]]
    replaces: str = ""
    absorbs: list[str] = field(default_factory=list)
    keeps: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    spec: dict[str, Any] = field(default_factory=dict)

    def applies_to(self, spec: Spec) -> bool:
        return all(_names(spec, key) & set(listed(names)) for key, names in self.where.items())


@dataclass(frozen=True)
class _VariantsFile(Options):
    variants: list[Variant]


def _names(spec: Spec, key: str) -> set[str]:
    """Return the names that the spec has under one key of a variant's `where`."""
    if key == "protocol":
        return {spec.protocol}
    if key == "method":
        return {part.name for part in spec.method.parts}
    if key == "named":
        return {spec.method.name}
    return {getattr(spec, key).full_name}


class Replay:
    """The variants that the YAML files of one folder list."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        lists = sorted(folder.glob("*.yaml"))
        if not lists:
            raise UserError(
                f"replay: {folder} lists no variants; copy that folder from a new `fedcore init`"
            )
        self.variants = [variant for path in lists for variant in _read(path)]
        self.sources = [*lists, *sorted(folder.rglob("*.py"))]

    def variants_of(self, spec: Spec) -> list[Variant]:
        return [variant for variant in self.variants if variant.applies_to(spec)]

    @reading_from()
    def published(self, spec: Spec) -> Spec:
        """Return the spec with its variants in place, or the same spec if none applies."""
        variants = self.variants_of(spec)
        if not variants:
            return spec
        given = spec.to_dict()
        defined = {part.name: part.to_dict() for part in spec.method.parts}
        parts = dict(defined)
        for variant in variants:
            path = self.folder / variant.file
            component, *others = load(path)
            if others:
                raise UserError(
                    f"{path}: the file defines several components; put each in a file of its own"
                )
            if component.kind == "method":
                replaced = defined.get(variant.replaces, {})
                parts[variant.replaces or component.name] = _entry(variant, component, replaced)
                for name in variant.absorbs:
                    parts.pop(name, None)
            else:
                replaced = getattr(spec, component.kind).to_dict()
                given[component.kind] = _entry(variant, component, replaced)
            given = overlay(given, variant.spec, {"plugins": [str(path)]})
        return resolve(given | {"method": list(parts.values())})


def _entry(variant: Variant, component: type[Component], replaced: dict[str, Any]) -> Any:
    """Return the variant's entry in a spec, with the options that it keeps of `replaced`."""
    require_known(f"{variant.file}: keeps", variant.keeps, replaced, "option")
    kept = {option: replaced[option] for option in variant.keeps}
    return {"name": component.name, **kept, **variant.options}


def _read(path: Path) -> list[Variant]:
    given = read_yaml(path)
    with located(path):
        variants = validate(_VariantsFile, given).variants
        for variant in variants:
            if not (path.parent / variant.file).is_file():
                raise UserError(f"file: there is no {variant.file}; check the path")
            require_keys("where", variant.where, _WHERE_KEYS)
    return variants
