"""Measures speed and memory, and prints Markdown tables."""

import argparse
from collections.abc import Callable
from functools import partial
from statistics import fmean, median

import torch

from benchmarks import launch
from benchmarks.launch import Measured
from benchmarks.speed import speed
from benchmarks.tables import in_turns, seconds, table
from benchmarks.workloads import WORKLOADS
from fedcore.aggregators.proxy import ProxyAggregator
from fedcore.core.aggregator import Aggregator
from fedcore.runs.overlay import overlay
from fedcore.training.device import why_no_cuda
from fedcore.util.hardware import processor

_CROWD = {"protocol": "pfl", "dataset": "fashion-mnist", "model": "linear", "train": {"rounds": 11}}


def startup(turns: int) -> None:
    trivial = {"dataset": "optdigits", "train": {"rounds": 1, "epochs": 1}}
    pairs = [
        (launch.python("-c", "import torch")[1], launch.fedcore(trivial).wall)
        for _ in range(2 * turns)
    ]
    bare, whole = map(median, zip(*pairs, strict=True))
    table(["`import torch`", "A trivial run", "Difference, seconds"], [[bare, whole, whole - bare]])


def scaling(turns: int) -> None:
    def variant(clients: int, steps: int, model: str) -> Callable[[], Measured]:
        train = {"rounds": 3, "steps": steps, "batch_size": 6, "sample_rate": 1}
        changes = {"model": model, "partition": {"clients": clients}, "train": train}
        return partial(launch.fedcore, overlay(WORKLOADS["B"], changes))

    sizes = [(100, 2), (1000, 2), (10_000, 2), (100, 20), (100, 200)]
    measured = in_turns(
        {f"{k} | {6 * steps}": variant(k, steps, "mlp") for k, steps in sizes}, turns
    )
    rows = [[size, seconds(each), round(each[0].peak_mb)] for size, each in measured.items()]
    table(["Clients, all training an MLP", "Samples each", "Seconds a round", "Peak MB"], rows)


def personal(turns: int) -> None:
    """Every FEMNIST client makes its personal model in round 1 and replaces it in round 2."""
    everyone = {"rounds": 2, "steps": 1, "sample_rate": 1, "unseen": 0}
    crowd = {"name": "iid", "clients": 13_203}
    cases = {
        "Ditto, 200 FEMNIST clients": {"dataset": "femnist", "method": "ditto", "train": everyone},
        "FedAvg, 13,203 linear clients": _CROWD | {"partition": crowd},
        "Ditto, 13,203 linear clients": _CROWD | {"partition": crowd, "method": "ditto"},
    }
    rows = []
    for name, spec in cases.items():
        taken = [launch.fedcore(spec, 2) for _ in range(1 if "FEMNIST" in name else turns)]
        mean = median(fmean(turn.rounds) for turn in taken)
        rows.append([name, seconds(taken), mean, round(taken[0].peak_mb)])
    table(["Run, on 2 threads", "Seconds a round", "With scoring", "Peak MB"], rows)


def rules(turns: int) -> None:
    known = Aggregator.registered()
    names = [name for name, rule in known.items() if not issubclass(rule, ProxyAggregator)]
    cases = [(name, 10, 11_173_962) for name in (*sorted(names), "nnm-median", "nnm-foolsgold")]
    rows = []
    for case in [*cases, ("krum", 1000, 92_626)]:
        taken = [launch.python("-m", "benchmarks.one_rule", *case)[0].split() for _ in range(turns)]
        rows.append([*case, *(median(map(float, column)) for column in zip(*taken, strict=True))])
    table(["Rule", "Updates", "Size", "Seconds", "Peak memory, in updates and with them"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (startup, scaling, personal, rules)}
    names = ["speed", *parts]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--turns", type=int, default=5)
    given = parser.parse_args()
    gpu = torch.cuda.get_device_name() if why_no_cuda() is None else "no usable GPU"
    vectors = torch.backends.cpu.get_cpu_capability()
    print(f"{processor()}, {vectors}, {gpu}, torch {torch.__version__}")
    if not (launch.PEERS / "pfl").exists():
        print("pfl is left out; `make benchmark` installs it")
    parts["speed"] = partial(speed, workloads=given.workloads)
    for name in given.only:
        parts[name](given.turns)


if __name__ == "__main__":
    main()
