"""A GPU that cannot be used is explained. A script stands in for nvidia-smi."""

import warnings

import pytest
import torch

import fedcore
from fedcore import UserError
from fedcore.data.store import Store
from fedcore.training import device as device_module
from fedcore.training.device import choose_device, why_no_cuda
from fedcore.util.notes import note_once
from gpu_check.pretend import pretend_gpus

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]
A100 = "NVIDIA A100-SXM4-40GB"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Call it with each GPU's name, driver and capability. torch then finds none that works."""
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    note_once.cache_clear()

    def install(*gpus):
        lines = ["#!/bin/sh"]
        if len(gpus[0]) == 2:  # an old nvidia-smi does not know this field
            lines.append('case "$1" in *compute_cap*) echo "not a valid field"; exit 2;; esac')
        lines += [f"echo '{k}, GPU-{k}a, {', '.join(gpu)}'" for k, gpu in enumerate(gpus)]
        (tmp_path / "nvidia-smi").write_text("\n".join(lines) + "\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("gpu", "cause", "remedy"),
    [
        ((A100, "535.104.05", "8.0"), "needs NVIDIA driver 580", "--torch-backend=cu126"),
        (("Tesla V100", "580.65.06", "7.0"), "no kernels for the Tesla V100", "'torch<2.15'"),
        (("GTX 1080 Ti", "550.54", "6.1"), "no kernels for the GTX", "--torch-backend=cu126"),
        (("RTX 5090", "570.86", "12.0"), "has driver 570.86", "--torch-backend=cu128"),
        ((A100, "470.57.02"), "has driver 470.57.02", "updated to 525 or newer"),
        (("Tesla K80", "525.60", "3.7"), "no kernels for the Tesla K80", "use another GPU"),
    ],
)
def test_the_remedy_fits_the_driver_and_the_gpu(machine, gpu, cause, remedy):
    machine(gpu)
    found = why_no_cuda()
    assert cause in found and remedy in found and "\n" not in found


def test_a_torch_without_cuda_is_named_as_the_cause(machine, monkeypatch):
    machine((A100, "580.65.06", "8.0"))
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "built without CUDA" in why_no_cuda() and "--torch-backend=cu130" in why_no_cuda()


def test_any_other_failure_is_given_in_torchs_words(machine, monkeypatch):
    def is_available():
        warnings.warn("CUDA initialization: Error 802\nmore lines", stacklevel=1)
        return False

    machine((A100, "580.65.06", "8.0"))
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    assert why_no_cuda() == "torch could not start CUDA (CUDA initialization: Error 802)"


@pytest.mark.parametrize("visible", ["1", "GPU-1a"])
def test_an_available_gpu_without_kernels_is_refused(machine, monkeypatch, visible):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    machine((A100, "580.65.06", "8.0"), ("Tesla V100", "580.65.06", "7.0"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(device_module.torch, "ones", fail)
    with pytest.raises(UserError, match="no kernels for the Tesla V100"):
        choose_device("cuda")


def test_cuda_is_refused_before_any_data_is_read(machine, monkeypatch):
    monkeypatch.setattr(Store, "prepare", lambda *_: pytest.fail("it read the data"))
    with pytest.raises(UserError, match="'cuda' is not available here: nvidia-smi finds no"):
        fedcore.run({"dataset": "optdigits"}, device="cuda")


def test_auto_gives_one_note_and_only_for_a_gpu_that_is_there(machine, monkeypatch, capsys):
    assert choose_device("auto").type == "cpu"
    machine((A100, "535.104.05", "8.0"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("auto").type == "cpu"
    assert not capsys.readouterr().err

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert choose_device("auto").type == choose_device(None).type == "cpu"
    (note,) = capsys.readouterr().err.splitlines()
    assert note.startswith("note: Training on the CPU") and "--torch-backend=cu126" in note


@pytest.mark.parametrize(("name", "value"), [("SLURM_JOB_GPUS", "0"), ("SLURM_GPUS_ON_NODE", "1")])
def test_auto_is_an_error_in_a_slurm_job_that_holds_a_gpu(machine, monkeypatch, name, value):
    machine((A100, "535.104.05", "8.0"))
    monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=r"Slurm gave this job a GPU.*--torch-backend=cu126"):
        choose_device("auto")
    assert choose_device("cpu").type == "cpu"


def test_working_gpus_are_chosen_and_others_are_refused(machine):
    with pretend_gpus(2):
        assert why_no_cuda() is None
        assert [str(choose_device(name)) for name in ("auto", "cuda:1")] == ["cuda", "cuda:1"]
        with pytest.raises(UserError, match="choose from cuda:0, cuda:1"):
            choose_device("cuda:2")
    for name in ("gpu", "meta"):
        with pytest.raises(UserError, match="choose from auto, cpu, cuda"):
            choose_device(name)
