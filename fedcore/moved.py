"""Lets programs import the first release's names from the modules that they were in then."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, and the modules that now hold its names. All are inside `fedcore`.
MOVED = {
    "component": ["core.component"],
    "data.datasets.base": ["core.dataset"],
    "data.datasets.own_files": [
        *("data.datasets.own_images", "data.datasets.own_arrays", "data.datasets.own_leaf"),
    ],
    "data.partitions.base": ["core.partition"],
    "data.samples": ["core.samples"],
    "devices": ["core.devices", "systems.devices"],
    "engine": [],
    "engine.job": ["core.job", "core.losses"],
    "engine.rounds": ["simulation.rounds"],
    "engine.setup": ["runs.setup"],
    "engine.state": ["core.state"],
    "engine.trainer": ["training.trainer"],
    "errors": ["util.errors"],
    "lazy": ["util.lazy"],
    "methods.fedavg": ["core.part"],
    "methods.method": ["core.method"],
    "methods.part": ["core.part"],
    "models.base": ["core.model"],
    "options": ["util.options"],
    "pipeline": [],
    "pipeline.paths": ["studies.paths"],
    "pipeline.plan": ["studies.plan"],
    "randomness": ["util.randomness"],
    "result": ["core.result"],
    "spec": ["core.spec", "core.settings", "runs.resolve", "runs.overlay"],
    "trust": ["core.aggregator", "core.attack", "core.privacy"],
    "trust.aggregator": ["core.aggregator"],
    "trust.attack": ["core.attack"],
    "trust.averaging": ["aggregators.averaging"],
    "trust.backdoors": ["attacks.backdoors"],
    "trust.clipping": ["aggregators.clipping"],
    "trust.coordinatewise": ["aggregators.coordinatewise"],
    "trust.data_poisoning": ["attacks.data_poisoning"],
    "trust.fang": ["attacks.fang"],
    "trust.geometry": ["util.geometry"],
    "trust.model_poisoning": ["attacks.model_poisoning"],
    "trust.privacy": ["core.privacy", "privacy.nbafl"],
    "trust.proxy": ["aggregators.proxy"],
    "trust.selection": ["aggregators.selection"],
    # These packages still exist, but no longer define or export some of their names.
    "data.datasets": ["core.dataset", "data.datasets.single"],
    "data.partitions": ["core.partition", "data.partitions.labels", "data.partitions.owners"],
    "methods": ["core.part", "core.method"],
    "models": ["core.model", "models.built_in"],
}


def _forward_names(module: ModuleType) -> None:
    """Make the module look for any name that it lacks in the modules that the table lists."""

    def find(name: str) -> Any:
        # Python itself asks for names such as __file__, which must not be another module's.
        if not name.startswith("__"):
            for home in MOVED[module.__name__.removeprefix("fedcore.")]:
                names = vars(importlib.import_module(f"fedcore.{home}"))
                if name in names:
                    return names[name]
        raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")

    vars(module)["__getattr__"] = find


class _OldModules(MetaPathFinder, Loader):
    """Makes the old modules. Python asks it last, so a module that has a file is not made."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package == "fedcore" and rest in MOVED:
            return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        _forward_names(module)


def install() -> None:
    sys.meta_path.append(_OldModules())
    for name in MOVED:
        if module := sys.modules.get(f"fedcore.{name}"):
            _forward_names(module)
