"""Starts each contender in processes of its own, and reads back what it measured."""

import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

PEERS = Path(sys.prefix) / "peers"  # apart, because pfl's pins conflict with the workflow's


class Measured(NamedTuple):
    rounds: list[float]  # seconds each, without the first, which warms up
    accuracy: float
    wall: float = 0  # seconds for the whole process
    peak_mb: float = 0
    flops: float = 0  # in a round, which only the plain loop counts


def python(*arguments: object) -> tuple[str, float, float]:
    """A Python process's output, wall time and peak memory."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        line = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(line, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - began, status
        output.seek(0)
        if status:
            sys.exit(output.read())
        return output.read(), wall, megabytes(usage)


def megabytes(usage: resource.struct_rusage) -> float:
    """A process's peak memory."""
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def fedcore(spec: dict[str, Any], threads: int = 1, device: str = "cpu", *flags: str) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "run.json")).write_text(json.dumps(spec))
        options = ("--out", folder, "--threads", threads, "--device", device, *flags)
        _, wall, peak = python("-m", "fedcore", "run", path, *options)
        history = json.loads(Path(folder, "result.json").read_text())["history"]
    return Measured(
        [row["seconds"] for row in history[1:]], history[-1].get("accuracy", 0), wall, peak
    )


def plain_loop(workload: str, threads: int, device: str) -> Measured:
    return _announced(python("-m", "benchmarks.plain_loop", workload, threads, device)[0])


def pfl(workload: str, workers: int, device: str) -> Measured:
    from torch.distributed import TCPStore

    # torchrun's part, except that its store would listen on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = TCPStore(host, port, is_master=True, master_listen_fd=listener.detach())
    shared = os.environ | {
        "PYTHONPATH": str(PEERS),
        "PFL_PYTORCH_DEVICE": device,
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "WORLD_SIZE": str(workers),
    }
    if workers > 1:
        shared |= {"TORCHELASTIC_RUN_ID": "0", "TORCHELASTIC_USE_AGENT_STORE": "True"}
        shared |= {"MASTER_ADDR": host, "MASTER_PORT": str(store.port), "CUDA_VISIBLE_DEVICES": ""}
    line = [sys.executable, "-Wignore", "-m", "benchmarks.pfl_worker", workload, device]
    started = [
        subprocess.Popen(line, env=shared | {"RANK": str(rank)}, stdout=subprocess.PIPE, text=True)
        for rank in range(workers)
    ]
    outputs = [process.communicate()[0] for process in started]
    if any(process.returncode for process in started):
        sys.exit("pfl failed")
    each = list(map(_announced, outputs))
    return each[0]._replace(peak_mb=sum(worker.peak_mb for worker in each))


def _announced(output: str) -> Measured:
    return Measured(**json.loads(output.splitlines()[-1]))
