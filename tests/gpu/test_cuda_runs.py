"""What a run on CUDA sets, records and survives, shown on the pretend GPU."""

import os
from dataclasses import dataclass
from functools import partial
from importlib import metadata

import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.core.model import Model
from fedcore.data.images import Images
from fedcore.training.backends import CohortBackend
from fedcore.training.numerics import fixed_numerics
from gpu_check.memory import memory_limited_to
from gpu_check.pretend import pretend_gpus
from tests.helpers import CPU, small

CUDA = torch.device("cuda")
SHORT = {"rounds": 1, "steps": 1}


@pytest.fixture(autouse=True)
def usual_environment(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "CUBLAS_WORKSPACE_CONFIG", "FEDCORE_FAST_CUDA"):
        monkeypatch.delenv(name, raising=False)


def run_on_gpu(spec, capability=(8, 0)):
    with pretend_gpus(capability=capability):
        return fedcore.run(spec, device="cuda")


def settings():
    cudnn = torch.backends.cudnn
    return {
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "cudnn": (cudnn.deterministic, cudnn.benchmark),
        "cublas": os.environ.get("CUBLAS_WORKSPACE_CONFIG"),
        "tf32": (torch.backends.cuda.matmul.allow_tf32, cudnn.allow_tf32),
        "precision": (torch.get_float32_matmul_precision(), cudnn.conv.fp32_precision),
        "fused attention": torch.backends.cuda.mem_efficient_sdp_enabled(),
        "fills": torch.utils.deterministic.fill_uninitialized_memory,
    }


@pytest.mark.parametrize("precision", ["highest", "medium"])
def test_cuda_is_deterministic_and_the_callers_settings_come_back(precision, monkeypatch, request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(precision)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    before = settings()
    with pytest.raises(KeyError), pretend_gpus(), fixed_numerics(CUDA, 1):
        inside = settings()
        raise KeyError
    assert inside == {
        "deterministic": True,
        "cudnn": (True, False),
        "cublas": ":4096:8",
        "tf32": (False, False),
        "precision": ("highest", "ieee"),
        "fused attention": False,
        "fills": False,
    }
    assert settings() == before
    with fixed_numerics(CPU, 1):
        assert settings() == before


def test_a_caller_may_have_set_tf32_by_the_new_flags(request):
    matmul, conv = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    for flags, value in [(matmul, "tf32"), (conv, "ieee")]:
        request.addfinalizer(partial(setattr, flags, "fp32_precision", flags.fp32_precision))
        flags.fp32_precision = value
    with pretend_gpus(), fixed_numerics(CUDA, 1):
        assert (matmul.fp32_precision, conv.fp32_precision) == ("ieee", "ieee")
    assert (matmul.fp32_precision, conv.fp32_precision) == ("tf32", "ieee")


def test_the_result_records_how_it_was_computed(monkeypatch):
    def recorded(result):
        return [result.provenance[key] for key in ("deterministic", "tf32", "gpu_peak_memory_mb")]

    spec = small(train=SHORT)
    assert recorded(fedcore.run(spec, device="cpu")) == [True, False, None]
    with pretend_gpus():
        torch.empty(2**26, dtype=torch.uint8, device="cuda")  # the caller's, before the run
        deterministic, tf32, peak = recorded(fedcore.run(spec, device="cuda"))
    # Ten clients' weights, gradients and velocities, of 9,610 floats each, are 1.1 MB.
    assert deterministic and not tf32 and 1.1 < peak < 10
    monkeypatch.setenv("FEDCORE_FAST_CUDA", "1")
    assert recorded(run_on_gpu(spec))[:2] == [False, True]
    assert recorded(run_on_gpu(spec, capability=(7, 5)))[:2] == [False, False]


def test_a_checkout_that_is_not_installed_can_run(monkeypatch):
    def version(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", version)
    result = fedcore.run(small(train=SHORT), device="cpu")
    assert result.provenance["versions"]["fedcore"] == "unknown"


def test_a_model_without_a_deterministic_kernel_gets_a_warning():
    @dataclass(frozen=True)
    class Pooling(Model):
        name = "pooling"

        def build(self, shape, classes):
            layers = nn.Conv2d(1, 2, 3), nn.AdaptiveAvgPool2d(4), nn.Flatten()
            return nn.Sequential(*layers, nn.Linear(32, classes))

    about = run_on_gpu(small(model="pooling", train=SHORT)).provenance
    (warning,) = about["warnings"]
    assert "no deterministic kernel for _adaptive_avg_pool2d_backward" in warning
    assert not about["deterministic"]


def test_before_ampere_mixed_precision_gives_way_to_float32():
    plain, mixed = small(train=SHORT), small(train=SHORT | {"mixed_precision": True})
    old, new = run_on_gpu(mixed, capability=(7, 5)), run_on_gpu(mixed)
    assert old.weights_sha256 == run_on_gpu(plain).weights_sha256 != new.weights_sha256
    assert "needs an Ampere GPU" in old.provenance["warnings"][0]
    assert not new.provenance["warnings"]


def test_only_the_network_runs_under_autocast(monkeypatch):
    seen = {}

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*arguments, **options):
            seen.setdefault(name, torch.is_autocast_enabled("cpu"))  # the pretend GPU's autocast
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    watch(Images, "take")
    watch(CohortBackend, "forward")
    run_on_gpu(small(train=SHORT | {"mixed_precision": True, "augment": True}))
    assert seen == {"take": False, "forward": True}


def test_data_that_does_not_fit_gets_a_message():
    with (
        pretend_gpus(),
        memory_limited_to(0.05),  # the training images take 92 kB
        pytest.raises(UserError, match="GPU's memory cannot hold this run's data"),
    ):
        fedcore.run(small(train=SHORT), device="cuda")


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError(), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")],
    ids=["torch", "cublas"],
)
def test_a_lack_of_memory_that_nothing_cures_gets_a_message(error, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr("fedcore.simulation.aggregation.Aggregation.server_step", fail)
    with pytest.raises(UserError, match="GPU's memory cannot hold this run's models"):
        run_on_gpu(small(train=SHORT))
