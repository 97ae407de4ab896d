"""The time, memory and disk that a run needs, worked out from its spec alone.

The estimates are rough. A job that needs more time goes on in another slot, and one that needs
more memory gets it on its retry.
"""

import math
from dataclasses import dataclass, replace

from fedcore.core.dataset import Dataset
from fedcore.core.model import Footprint
from fedcore.core.spec import Spec
from fedcore.runs.run_size import average_batch, footprint_of, held_samples

_MB = 2**20


@dataclass(frozen=True)
class Speed:
    flops: float  # per second
    weights: float  # per second, through one optimiser step
    operation_seconds: float  # the fixed cost of one of PyTorch's operations


CPU = Speed(flops=40e9, weights=250e6, operation_seconds=25e-6)  # one core of a Xeon
GPU = Speed(flops=15e12, weights=30e9, operation_seconds=20e-6)  # assumed, for a V100 or an A100

_TRAINED_TOGETHER = ("linear", "mlp", "simple-cnn")  # a cohort shares each of their operations
_CLIENT_SECONDS = 2e-4  # Python's work for each client in a round
_FILLS_A_GPU = 20e9  # FLOPs in one step
_PYTHON_MB, _CUDA_MB = 1000, 2000  # of the host's memory, before any data is read
_UNKNOWN_MODELS = {  # stand-ins for a model that gives no footprint
    "images": Footprint(11_000_000, 500_000, flops=10**9, operations=200),  # like ResNet-18
    "text": Footprint(110_000_000, 1_000_000, flops=10**10, operations=1500),  # like BERT
    # Like the adapters of SmolLM2-135M, on 300 tokens.
    "problems": Footprint(2_500_000, 20_000_000, flops=8 * 10**10, operations=6000),
}
_UNKNOWN_MODEL = Footprint(1_000_000, 10_000)
_UNKNOWN_SAMPLES = 50_000  # of a library's dataset that has not been downloaded


@dataclass(frozen=True)
class Estimate:
    """What a run needs for all of its rounds. One that stops early needs less."""

    cpu_seconds: float  # on one thread
    gpu_seconds: float
    fills_a_gpu: bool  # whether other runs beside it would only slow it down
    cpu_memory_mb: float
    gpu_memory_mb: float  # of the host, when the run trains on a GPU
    models_mb: float  # the final models on disk
    result_mb: float
    clients_mb: float  # the clients' own state, which is deleted when the run ends

    def repeated(self, times: int) -> "Estimate":
        return replace(
            self, cpu_seconds=times * self.cpu_seconds, gpu_seconds=times * self.gpu_seconds
        )


def estimate(spec: Spec, state_mb: float) -> Estimate:
    """Return the run's needs, if it keeps up to `state_mb` of its clients' state in memory."""
    measured = spec.dataset.is_measured
    fallback = _UNKNOWN_MODELS.get(spec.dataset.modality, _UNKNOWN_MODEL)
    model = (footprint_of(spec) if measured else None) or fallback
    model = model._replace(flops=model.flops or 2 * model.weights)
    samples = held_samples(spec) if measured else _UNKNOWN_SAMPLES
    batch = average_batch(spec) if measured else spec.train.batch_size
    models = spec.method.ensemble.models if spec.method.ensemble else 1
    model_mb = 4 * model.weights / _MB

    keeps_state = not spec.method.sends_only_the_model or spec.keeps_layers
    clients_mb = spec.participants * models * model_mb if keeps_state else 0
    streams = spec.aggregator.streams and not (spec.method.gathers or spec.attack.tampers())
    # Under `atr` a small cohort's updates are all kept in the last round, for the contributions.
    updates = min(spec.cohort_size, 20) if streams else spec.cohort_size
    data_mb = 3 * sum(map(prepared_mb, spec.datasets))  # as read, as dealt out, and as padded
    host_mb = _PYTHON_MB + data_mb + min(clients_mb, state_mb) + 4 * models * model_mb
    # A footprint counts only the first layers' outputs.
    training_mb = (6 + 3 * updates) * model_mb + 8 * 4 * batch * model.outputs / _MB
    return Estimate(
        cpu_seconds=_seconds(spec, model, samples, batch, CPU),
        gpu_seconds=_seconds(spec, model, samples, batch, GPU),
        fills_a_gpu=3 * batch * model.flops > _FILLS_A_GPU,
        cpu_memory_mb=host_mb + training_mb,
        gpu_memory_mb=host_mb + _CUDA_MB,
        models_mb=models * model_mb,
        # The result stands in the checkpoint too, and has a few hundred bytes a round and client.
        result_mb=2 * 300 * (spec.train.rounds + spec.partition.clients) / _MB,
        clients_mb=clients_mb,
    )


def prepared_mb(dataset: Dataset) -> float:
    """Return the size of the decoded arrays, or 0 if only a download can tell."""
    if not dataset.is_measured:
        return 0
    values = math.prod(dataset.shape)
    sizes = {"images": values, "text": 300, "problems": 1500, "ratings": 20}
    return sum(dataset.sizes) * sizes.get(dataset.modality, 4 * values) / _MB


def preparing_mb(dataset: Dataset) -> float:
    """Return the memory that decoding takes. Text takes more, as Python objects hold it."""
    return 500 + prepared_mb(dataset) * (3 if dataset.modality == "images" else 12)


def _seconds(spec: Spec, model: Footprint, samples: int, batch: int, speed: Speed) -> float:
    train, clients = spec.train, spec.partition.clients
    trained, scored = spec.procedure.sample_counts(spec, samples)
    scored = min(scored, train.eval_samples or scored)

    def steps_seconds(steps: float, trainers: int) -> float:
        """Return the time for this many clients to take this many steps each."""
        launched = 1 if spec.model.name in _TRAINED_TOGETHER else trainers
        overhead = launched * model.operations * speed.operation_seconds
        arithmetic = trainers * (
            3 * batch * model.flops / speed.flops + model.weights / speed.weights
        )
        handing_over = _CLIENT_SECONDS + 2 * model.weights / speed.weights
        return steps * (overhead + arithmetic) + trainers * handing_over

    epoch = math.ceil(trained / clients / batch)
    steps, tuning_steps = train.steps or train.epochs * epoch, 0
    for part in spec.method.parts:  # the built-in parts that train more than the one model once
        steps *= getattr(part, "inner_steps", 1)
        steps *= 2 if part.name in ("fedsam", "apfl", "fedala") else 1
        steps += epoch * (getattr(part, "personal_epochs", 0) + getattr(part, "head_epochs", 0))
        if part.name in ("fedbabu", "fedala"):
            tuning_steps += epoch * getattr(part, "epochs", 1)
        if part.name in ("ft", "pfedme"):
            tuning_steps += getattr(part, "steps", 0) + getattr(part, "inner_steps", 0)
    if spec.privacy.name == "dp-sgd":  # a pass for each sample
        steps, batch = steps * batch, 1
    if spec.attack.name == "a3fl":  # five epochs of each attacker's samples in every pass
        steps += math.ceil(5 * epoch * spec.attack.ratio * getattr(spec.attack, "passes", 0))
    scoring = scored * model.flops / speed.flops + clients * _CLIENT_SECONDS
    if tuning_steps:
        scoring += steps_seconds(tuning_steps, clients)
    models = spec.method.ensemble.models if spec.method.ensemble else 1
    evaluations = math.ceil(train.rounds / (train.eval_every or 1))
    return models * (train.rounds * steps_seconds(steps, spec.cohort_size) + evaluations * scoring)
