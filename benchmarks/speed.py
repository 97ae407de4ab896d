"""Times each workload in fedcore, in a plain PyTorch loop and in pfl."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

from benchmarks import launch
from benchmarks.launch import Measured
from benchmarks.tables import in_turns, seconds, table
from benchmarks.workloads import NOT_IN_PFL, SCORED, WORKLOADS
from fedcore.runs.overlay import overlay
from fedcore.training.device import why_no_cuda

_COLUMNS = ["Seconds a round", "Against fedcore", "% of peak", "Peak MB", "Accuracy"]
_PLAIN = "plain PyTorch"


class Setting(NamedTuple):
    title: str
    threads: int
    device: str
    with_pfl: bool


def speed(turns: int, workloads: list[str]) -> None:
    settings = [Setting("1 thread", 1, "cpu", False), Setting("2 threads", 2, "cpu", True)]
    if why_no_cuda() is None:
        settings.append(Setting("GPU", 1, "cuda", True))
    peaks = {setting: _peak_flops(setting) for setting in settings}
    table(["Setting", "Peak GFLOP/s"], [[each.title, round(peaks[each] / 1e9)] for each in peaks])
    for name in workloads:
        rows = (row for each in settings for row in _rows(name, each, peaks[each], turns))
        table([f"Workload {name}", "", *_COLUMNS], rows)


def _rows(name: str, setting: Setting, peak_flops: float, turns: int) -> Iterator[list[object]]:
    measured = in_turns(_contenders(name, setting), turns)
    ours = seconds(measured["fedcore"])
    arithmetic_alone = measured[_PLAIN][0].flops / peak_flops
    for who, each in measured.items():
        theirs = seconds(each)
        times = [theirs, theirs / ours, round(100 * arithmetic_alone / theirs)]
        accuracy = each[0].accuracy if name in SCORED else ""
        yield [setting.title, who, *times, round(each[0].peak_mb), accuracy]


def _contenders(name: str, setting: Setting) -> dict[str, Callable[[], Measured]]:
    spec, where = WORKLOADS[name], (setting.threads, setting.device)
    contenders: dict[str, Callable[[], Measured]] = {
        "fedcore": partial(launch.fedcore, spec, *where)
    }
    if name in SCORED:
        augmented = overlay(spec, {"train": {"augment": True}})
        contenders["fedcore, augmenting"] = partial(launch.fedcore, augmented, *where)
    contenders[_PLAIN] = partial(launch.plain_loop, name, *where)
    if setting.with_pfl and name not in NOT_IN_PFL and (launch.PEERS / "pfl").exists():
        contenders["pfl"] = partial(launch.pfl, name, *where)
    return contenders


def _peak_flops(setting: Setting) -> float:
    """Return the rate of a large float32 matrix product, in the faster of PyTorch's libraries."""
    torch.set_num_threads(setting.threads)
    size = 2048 if setting.device == "cpu" else 8192
    matrix = torch.randn(size, size, device=setting.device)
    operands = [matrix]
    if matrix.is_cpu and torch.backends.mkldnn.is_available():
        operands.append(matrix.to_mkldnn())
    times = []
    for operand in 8 * operands:
        began = time.perf_counter()
        torch.nn.functional.linear(operand, operand)
        if matrix.is_cuda:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return 2 * size**3 / min(times)
