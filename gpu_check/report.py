"""Runs the checks one after another, and writes each one's outcome to the report at once."""

import os
import platform
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import torch

from fedcore.runs import provenance
from fedcore.training import nvidia
from fedcore.training.device import why_no_cuda
from fedcore.training.numerics import FAST_VARIABLE
from fedcore.util.hardware import processor
from gpu_check import graphs, memory, speed
from gpu_check.cases import LIBRARIES, all_cases
from gpu_check.pretend import pretend_gpus
from gpu_check.runs import CheckFailedError, check_case
from gpu_check.stand_ins import StandInStore

TIME_LIMIT = 7 * 60  # seconds, after which no further check starts
_MOST_THREADS = 4  # more only slow these small runs down

Checks = dict[str, Callable[[], str]]


def run_checks(path: Path, only: list[str], began: float) -> bool:
    """Run the checks whose names hold one of these words, or else all. True if they all pass."""
    cause = why_no_cuda()
    torch.set_num_threads(min(_MOST_THREADS, torch.get_num_threads()))
    with ExitStack() as stack:
        file = stack.enter_context(path.open("w"))
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        own = {"FEDCORE_CACHE": cache, "HF_HUB_OFFLINE": "1", FAST_VARIABLE: "0"}
        stack.enter_context(mock.patch.dict(os.environ, own))

        def write(line: str) -> None:
            print(line, flush=True)
            print(line, file=file, flush=True)

        if cause:
            write(f"No usable GPU: {cause}.")
            write("The checks run on a pretend GPU, whose times say nothing about a real one.")
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            stack.enter_context(pretend_gpus())
        write(_machine())
        checks = _checks(StandInStore(Path(cache), samples=(200, 40)), real=cause is None)
        names = [name for name in checks if not only or any(word in name for word in only)]
        for name, library in LIBRARIES.items():
            if name in names and not find_spec(library):
                write(f"LEFT OUT {name}: this Python lacks {library}")
                names.remove(name)
        passes = 0
        for name in names:
            started = time.monotonic()
            if started - began > TIME_LIMIT:
                write(f"NOT RUN  {name}: out of time")
                continue
            passed, detail = _outcome(checks[name])
            passes += passed
            verdict = "ok" if passed else "FAILED"
            write(f"{verdict:<8} {name}: {detail} ({time.monotonic() - started:.1f} s)")
        seconds, kind = time.monotonic() - began, "pretend" if cause else "real"
        write(f"{passes} of {len(names)} checks passed on a {kind} GPU in {seconds:.0f} s.")
    print(f"The report is in {path}.")
    return passes == len(names) > 0


def _checks(store: StandInStore, real: bool) -> Checks:
    checks: Checks = {case.name: partial(check_case, case, store) for case in all_cases()}
    for phase in memory.SHORTAGES:
        checks[f"short of memory in {phase}"] = partial(memory.check_survival, phase, store)
    checks["short of memory for one batch"] = partial(memory.check_refusal, store)
    for name in graphs.FAULTS:
        checks[f"graphs of a layer that {name}"] = partial(graphs.check_fallback, name, store)
    checks["graphs reuse their memory"] = partial(graphs.check_memory, store)
    for name in speed.TIMED_WORKLOADS:
        checks[f"workload {name}"] = partial(speed.time_workload, name, store, full_size=real)
    for name in speed.STEPS:
        checks[f"a step of {name}"] = partial(speed.describe_step, name, store, timed=real)
    return checks


def _outcome(check: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, check()
    except CheckFailedError as error:
        return False, str(error)
    except Exception as error:  # the other checks should still run
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if "fedcore" in Path(frame.filename).parts[-4:]]
        places = (f"{Path(frame.filename).name}:{frame.lineno}" for frame in (ours or frames)[-4:])
        return False, f"{type(error).__name__}: {str(error)[:400]} [{' > '.join(places)}]"


def _machine() -> str:
    gpu, properties = nvidia.find_gpu(), torch.cuda.get_device_properties(0)
    return (
        f"{properties.name}, compute capability {properties.major}.{properties.minor}, "
        f"{properties.total_memory / 2**30:.0f} GB, driver {gpu.driver if gpu else 'unknown'}\n"
        f"{processor()}, {torch.get_num_threads()} thread(s)\n"
        f"Python {platform.python_version()}, torch {torch.__version__}, "
        f"commit {provenance.commit_of(Path(__file__).parents[1]) or 'unknown'}"
    )
