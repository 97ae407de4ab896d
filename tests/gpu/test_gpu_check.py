"""Every component on the pretend GPU, through the checks that `make test-gpu` runs."""

import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from fedcore.core.part import Part
from fedcore.core.spec import KINDS
from fedcore.methods.fedprox import FedProx
from fedcore.runs.runner import Runner
from fedcore.simulation import rounds
from fedcore.simulation.aggregation import Aggregation
from gpu_check import bundle, memory
from gpu_check.cases import all_cases
from gpu_check.pretend import pretend_gpus
from gpu_check.pretend.machine import DeviceMistakeError
from gpu_check.runs import CheckFailedError, check_case, require_close, run
from gpu_check.stand_ins import StandInStore

CASES = {case.name: case for case in all_cases()}
# These differ from ResNet-18 only in torchvision's code, and their checkpoints are slow to write.
LARGE = ("model resnet-34", "model resnet-50")
REPEATED = ("method scaffold", "gin with dropout")
ON_CPU = [name for name in CASES if name.startswith("aggregator")] + [
    "attack min-max",
    "attack nan",
    "method qffl",
    "method kd3a",
    "method ditto",
    "private layers under attack",
    "shapley values",
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return StandInStore(tmp_path_factory.mktemp("stand-ins"), samples=(200, 40))


@pytest.fixture(autouse=True)
def all_gpus_visible(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_every_component_and_protocol_has_a_case():
    specs = [case.spec for case in CASES.values()]
    used = {type(component) for spec in specs for component in spec.components}
    for base in (Part, *(KINDS[kind] for kind in KINDS.keys() - {"dataset", "partition"})):
        assert set(base.registered().values()) <= used
    assert {spec.protocol for spec in specs} == {"atr", "pfl", "reasoning"}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if name not in LARGE])
def test_a_component_gives_its_cpu_result(name, store):
    # The pretend GPU computes on the CPU, so even the deep networks must agree closely.
    case = CASES[name]._replace(tolerance=CASES[name].tolerance and 1e-4)
    with pretend_gpus():
        check_case(case, store, repeat=name in REPEATED)


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
def test_a_large_model_makes_no_device_mistake(name, store):
    with pretend_gpus():
        result = Runner(store, "cuda").run(CASES[name].spec, None)
    assert result.status == "completed" and result.provenance["deterministic"]


def test_the_checks_notice_a_faulty_component(store, monkeypatch):
    def check_with(shift):
        def plan(self, job, client, server):
            return job.shifted_by(shift(server.weights))

        monkeypatch.setattr(FedProx, "plan", plan)
        with pretend_gpus():
            check_case(CASES["method fedprox"], store)

    with pytest.raises(DeviceMistakeError):
        check_with(lambda weights: torch.zeros(len(weights)))
    with pytest.raises(CheckFailedError, match="off by"):
        check_with(lambda weights: weights * (0.01 if weights.is_cuda else 0))
    with pytest.raises(CheckFailedError, match="a second run gives other numbers"):
        check_with(lambda weights: 1e-3 * torch.rand_like(weights))


@pytest.mark.slow
@pytest.mark.parametrize("phase", memory.SHORTAGES)
def test_a_run_survives_on_half_its_memory(phase, store):
    with pretend_gpus():
        assert memory.check_survival(phase, store).startswith("survived")


@pytest.mark.slow
@pytest.mark.parametrize("name", ON_CPU)
def test_aggregation_moves_to_the_cpu_in_the_middle_of_a_run(name, store, monkeypatch):
    """Memory runs out late in the second round, when rules and clients already have a state."""
    spec = replace(CASES[name].spec, train=replace(CASES[name].spec.train, rounds=3))
    expected, devices = run(spec, store, "cpu"), []

    class Failing(Aggregation):
        def _add(self, verdict, *others):
            devices.append(verdict.delta.device.type)
            if self._server.round == 1 and verdict.delta.is_cuda:
                raise torch.OutOfMemoryError
            super()._add(verdict, *others)

    monkeypatch.setattr(rounds, "Aggregation", Failing)
    with pretend_gpus():
        found = run(spec, store, "cuda")
    assert devices == ["cuda", "cuda", "cpu", "cpu"]
    assert "aggregated on the CPU" in found.result.provenance["warnings"][-1]
    require_close(found, expected, spec, store, 1e-4)


def test_a_missing_package_without_a_bundle_gets_advice(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "_NEEDED", ("no_such_package",))
    monkeypatch.setattr(bundle, "FOLDER", tmp_path)
    with (
        pytest.raises(SystemExit, match="lacks no_such_package; run `make gpu-bundle`"),
        bundle.missing_packages_supplied(),
    ):
        pass


@pytest.mark.slow
def test_the_command_needs_only_the_minimal_machines_packages(tmp_path):
    absent = ["snakemake", "pooch", "sklearn", "pandas", "matplotlib", "datasets", "optuna"]
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); "
        "runpy.run_module('gpu_check', run_name='__main__')"
    )
    only = ["method fpl", "model mf", "one batch", "workload B", "a step of cnn"]
    report = tmp_path / "report.txt"
    line = [sys.executable, "-c", program, "--report", report, "--only", *only]
    done = subprocess.run(line, cwd=bundle.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = report.read_text().splitlines()
    assert lines[-1].startswith("5 of 5 checks passed")
    assert lines[0].startswith("No usable GPU") == (not torch.cuda.is_available())
