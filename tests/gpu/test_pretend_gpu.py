"""The pretend GPU refuses what a real one refuses, and allows what a real one allows."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from fedcore import Result
from gpu_check.counting import Counts, counting
from gpu_check.pretend import pretend_gpus, subprocess_environment
from gpu_check.pretend.machine import DeviceMistakeError
from tests.helpers import command, small


@pytest.fixture(autouse=True)
def all_gpus_visible(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


MISTAKES = {
    "adding": lambda x: x + torch.ones(3),
    "joining": lambda x: torch.cat([x, torch.ones(3)]),
    "two gpus": lambda x: x * x.to("cuda:1"),
    "a gpu's number on the cpu": lambda x: torch.ones(3) * x.sum(),
    "a gpu's indices on the cpu": lambda x: torch.ones(3)[x.long()],
    "index_select": lambda x: x.index_select(0, torch.tensor([0])),
    "values from the cpu": lambda x: x.index_put_((x.long(),), torch.ones(3)),
    "a model left behind": lambda x: nn.Linear(3, 1)(x),
    "a view": lambda x: x[1:].view(1, 2) @ torch.ones(2),
    "a gradient": lambda x: torch.autograd.grad(x.requires_grad_().sum(), x)[0] + torch.ones(3),
    "numpy": lambda x: x.numpy(),
    "asarray": lambda x: np.asarray(2 * x),
    "the cpu's generator": lambda x: x.normal_(generator=torch.Generator()),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_caught(mistake):
    if mistake != "two gpus":
        MISTAKES[mistake](torch.ones(3))  # it is no mistake on the CPU
    with pretend_gpus(2), pytest.raises(DeviceMistakeError):
        MISTAKES[mistake](torch.ones(3, device="cuda"))


def test_what_a_real_gpu_allows_is_allowed():
    array = np.arange(3, dtype=np.float32)
    with pretend_gpus():
        x = torch.as_tensor(array, device="cuda")
        results = [
            x * torch.tensor(2.0),
            x[torch.tensor([2, 0])],
            x.new_tensor([1, 2, 3]) + torch.zeros_like(x),
            torch.empty(3, device=x.device).copy_(torch.ones(3)),
            nn.Linear(3, 1).to("cuda")(torch.ones(3).to(x)),
        ]
        assert {str(each.device) for each in results} == {"cuda:0"}
        x += 1
        assert x.cpu().numpy().tolist() == [1, 2, 3] and array.tolist() == [0, 1, 2]
    assert torch.cuda.get_device_name.__module__ == "torch.cuda"


def test_memory_is_counted_and_can_run_out():
    with pretend_gpus():
        torch.cuda.set_per_process_memory_fraction(10_000 / torch.cuda.mem_get_info()[1])
        first = torch.ones(1000, device="cuda")
        second = first + 1
        with pytest.raises(torch.OutOfMemoryError):
            first + second
        del second
        assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (4000, 8000)


def test_cuda_visible_devices_is_honoured(monkeypatch):
    for visible, names in [("2,0", ["2", "0"]), ("", []), ("1,7,0", ["1"])]:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        with pretend_gpus(3):
            found = map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
            assert [name.removeprefix("Pretend GPU ") for name in found] == names
            assert torch.cuda.is_available() == bool(names)


def test_operations_and_reads_are_counted():
    with pretend_gpus():
        x = torch.ones(4, device="cuda")
        with counting() as computed:
            (x.view(2, 2).T * 2).sum()  # views launch nothing
            torch.ones(4) + 1
        with counting() as read:
            x[0].item(), x.tolist(), x.cpu(), x.to("cpu"), x.nonzero(), x[x > 0], x.to("cuda")
    assert computed == Counts(operations=2, reads=0)
    assert read.reads == 6


@pytest.mark.slow
def test_a_subprocess_gets_the_gpus_only_when_it_imports_torch(tmp_path):
    environment = os.environ | subprocess_environment(2)
    planning = "import sys, fedcore.cli.commands; sys.exit('torch' in sys.modules)"
    assert not subprocess.run([sys.executable, "-c", planning], env=environment).returncode

    (tmp_path / "run.json").write_text(json.dumps(small(train={"rounds": 1, "steps": 1})))
    flags = ("--out", ".", "--device", "cuda:1")
    done = command("run", "run.json", *flags, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    about = Result.load(tmp_path).provenance
    assert (about["device"], about["hardware"]) == ("cuda:1", "Pretend GPU 1")
