"""With this folder on PYTHONPATH, a process gets $PRETEND_GPUS GPUs once it imports torch."""

import atexit
import importlib.util
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType


class _AfterTorch:
    """An import hook that lets torch load as usual, and then switches the pretend GPUs on."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        # The hook stays in place, because a search for torch need not be followed by its import.
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        sys.meta_path.insert(0, self)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_pretend(module: ModuleType) -> None:
                load(module)
                _switch_on()

            spec.loader.exec_module = load_and_pretend
        return spec


def _switch_on() -> None:
    sys.path.append(str(Path(__file__).parents[3]))
    from gpu_check.pretend import pretend_gpus

    stack = ExitStack()
    stack.enter_context(pretend_gpus(int(os.environ["PRETEND_GPUS"])))
    atexit.register(stack.close)


if os.environ.get("PRETEND_GPUS"):
    sys.meta_path.insert(0, _AfterTorch())
