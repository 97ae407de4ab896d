"""Every fast path against the plain one."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.core.job import Job, Query
from fedcore.core.network import Classifier
from fedcore.core.samples import Samples
from fedcore.core.settings import Train
from fedcore.data.datasets.single import Cifar10, Mnist
from fedcore.data.images import Images
from fedcore.models.built_in import Linear, Mlp, SimpleCnn
from fedcore.training import trainer as trainer_module
from fedcore.training.backends import CohortBackend, choose_backend
from fedcore.training.local_loop import train_together
from fedcore.training.trainer import Trainer
from fedcore.util import fused
from fedcore.util.fused import operators
from fedcore.util.randomness import torch_seeded
from tests.helpers import CPU, command, small
from tests.raw_files import pictures
from tests.simulation.test_resume import assert_resumes_exactly

compiled = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
FAST = [
    ("cohort", "cpu"),
    pytest.param("fused", "cpu", marks=compiled),
    pytest.param("cohort", "cuda", marks=on_gpu),
    pytest.param("plain", "cuda", marks=on_gpu),
]
MODELS = {
    "linear": (Linear(), Mnist()),
    "mlp": (Mlp((37, 9)), Cifar10()),
    "grey cnn": (SimpleCnn(), Mnist()),
    "colour cnn": (SimpleCnn(), Cifar10()),
}
SIZES = (1, 45, 19, 7, 20)


def setting(model, path, device="cpu", threads=1):
    """A trainer, and clients of unequal sizes with a model each."""
    (kind, dataset), device = MODELS[model], torch.device(device)
    with torch_seeded((0,), CPU):
        trainer = Trainer(kind.build(dataset.shape, 10), device, threads, path)
        offsets = 0.01 * torch.randn(len(SIZES), len(trainer.initial_weights)).to(device)
    pixels, labels = pictures(sum(SIZES), *dataset.shape)
    everything = Samples.all_of(Images(pixels, dataset, kind.input_size, True, device), labels)
    parts = np.split(np.arange(sum(SIZES)), np.cumsum(SIZES)[:-1])
    return trainer, [
        Query(trainer.initial_weights + offset, trainer.initial_statistics, everything.subset(part))
        for offset, part in zip(offsets, parts, strict=True)
    ]


def varied_jobs(clients, **options):
    train = Train(batch_size=19, lr=0.02, momentum=0.9, weight_decay=0.01, augment=True, **options)
    jobs = [Job(c.samples, c.weights, c.statistics, train, (k,)) for k, c in enumerate(clients)]
    anchor = clients[0].weights
    return [
        jobs[0].shifted_by(anchor),
        jobs[1].with_loss(lambda batch: batch.features.square().mean()),
        jobs[2].pulled_to(anchor, 0.5).accompanied_by(jobs[1].pulled_to(-anchor, 0.5)),
        replace(jobs[3], frozen=anchor > 0),
        jobs[4],
    ]


def assert_same(found, expected):
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-4, atol=2e-6)


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.parametrize("options", [{"epochs": 2}, {"clip": 0.5, "drop_last": True}], ids=str)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("path", "device"), FAST)
def test_training_matches_the_plain_path(path, device, model, options):
    fits = []
    for trainer, clients in (setting(model, path, device, threads=2), setting(model, "plain")):
        with trainer.workers.started():
            done = trainer.fit(varied_jobs(clients, **options))
        fits.append([*done, *done[2].companions])
    for fast, plain in zip(*fits, strict=True):
        assert fast.steps == plain.steps and bool(plain.delta.any()) == bool(plain.steps)
        assert_same(fast.weights, plain.weights)
        assert_same(fast.velocity, plain.velocity)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("path", "device"), FAST)
def test_scoring_many_models_matches_the_plain_path(path, device, model, monkeypatch):
    plain, queries = setting(model, "plain")
    features, scores = plain.predict(queries, "features"), plain.score(queries)
    monkeypatch.setattr(trainer_module, "_VALUES_PER_PASS", 1)
    fast, queries = setting(model, path, device)
    for found, expected in zip(fast.predict(queries, "features"), features, strict=True):
        assert_same(found, expected)
    np.testing.assert_allclose(fast.score(queries), scores, rtol=1e-5)


@pytest.mark.parametrize(("budget", "chunks"), [(1, [1] * 5), (400_000, [2, 2, 1]), (2**30, [5])])
def test_chunks_follow_the_memory_budget(budget, chunks, monkeypatch):
    # A job takes 4 bytes × (4 × 7,850 weights + 19 rows × 814 values) = 187,464 bytes.
    seen = []

    def counted(jobs, *others):
        seen.append(len(jobs))
        return train_together(jobs, *others)

    monkeypatch.setattr(trainer_module, "train_together", counted)
    monkeypatch.setitem(trainer_module.MEMORY_BUDGET, "cpu", budget)
    trainer, clients = setting("linear", "cohort")
    trainer.fit(
        [Job(c.samples, c.weights, c.statistics, Train(batch_size=19), ()) for c in clients]
    )
    assert seen == chunks


@pytest.mark.parametrize(("path", "device"), FAST)
def test_a_diverging_client_does_not_spoil_its_neighbours(path, device):
    trainer, clients = setting("grey cnn", path, device)
    jobs = varied_jobs(clients)
    jobs[4] = replace(jobs[4], weights=jobs[4].weights * torch.nan)
    assert [bool(fit.weights.isfinite().all()) for fit in trainer.fit(jobs)] == [True] * 4 + [False]


@pytest.mark.parametrize("model", ["mlp", "colour cnn"])
def test_the_step_loop_reads_nothing_back_from_the_device(model, monkeypatch):
    # Tensors on the meta device have no values, so any read, or any CPU tensor among them, raises.
    updates = []
    monkeypatch.setattr(torch, "_fused_sgd_", lambda *tensors, **options: updates.append(tensors))
    trainer, clients = setting(model, "cohort", "meta")
    jobs = varied_jobs(clients, clip=1.0)
    fits = train_together([jobs[1], jobs[4], jobs[3], jobs[0]], trainer.path)
    assert len(updates) == 3 and all(fit.weights.is_meta for fit in fits)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("path", "device"), [("plain", "cpu"), *FAST])
def test_resume_is_exact_on_every_path(path, device, threads, tmp_path):
    train = {"rounds": 4, "steps": 2, "sample_rate": 0.5, "augment": True, "batch_size": 13}
    spec = small(model="simple-cnn", method="scaffold", train=train)
    assert_resumes_exactly(spec, tmp_path, trainer=path, device=device, threads=threads)
    assert fedcore.Result.load(tmp_path).provenance["trainer"] == path
    assert torch.get_num_threads() == 1


@on_gpu
def test_mixed_precision_learns():
    spec = small(train={"rounds": 20, "epochs": 2})
    mixed = fedcore.run(spec | {"train": spec["train"] | {"mixed_precision": True}})
    assert mixed.metrics["accuracy"] > 80
    assert mixed.weights_sha256 != fedcore.run(spec).weights_sha256


@pytest.fixture(scope="module", params=["cc", "cc -mno-avx512f", "cc -mno-avx"])
def vector_width(request):
    """The operators as other processors would build them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", request.param)
        library = fused.library.__wrapped__()
    if library is None:
        pytest.skip(f"`{request.param}` does not work here")
    return library


def assert_operator(operator, reference, inputs, weight, bias):
    leaves = [tensor.requires_grad_() for tensor in (inputs, weight, bias)]
    found = operator(*leaves)
    each = zip(inputs.double().chunk(len(weight)), weight.double(), bias.double(), strict=True)
    expected = torch.cat([reference(*one) for one in each]).float()
    grad = torch.randint_like(found, -2, 3)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    gradients = (torch.autograd.grad(out, leaves, grad) for out in (found, expected))
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


def whole_numbers(*shapes):
    """Their sums are exact in any order, and they tie often, in the pool and at the ReLU."""
    with torch_seeded((0,), CPU):
        return [torch.randint(-2, 3, shape).float() for shape in shapes]


@pytest.mark.parametrize("rows", [1, 7, 33])
@pytest.mark.parametrize(("channels", "side", "outputs"), [(1, 32, 6), (3, 32, 6), (6, 14, 16)])
def test_the_convolution_operator(vector_width, monkeypatch, rows, channels, side, outputs):
    monkeypatch.setattr(operators, "library", lambda: vector_width)
    shapes = (2 * rows, channels, side, side), (2, outputs, channels, 5, 5), (2, outputs)
    assert_operator(
        fused.conv_block,
        lambda *one: F.max_pool2d(F.conv2d(*one).relu(), 2),
        *whole_numbers(*shapes),
    )


@pytest.mark.parametrize("rows", [1, 7, 33])
@pytest.mark.parametrize(("width", "outputs"), [(16, 1), (17, 10), (84, 23), (400, 120)])
def test_the_dense_operator(vector_width, monkeypatch, rows, width, outputs):
    monkeypatch.setattr(operators, "library", lambda: vector_width)
    tensors = whole_numbers((3 * rows, width), (3, outputs, width), (3, outputs))
    assert_operator(fused.dense, F.linear, *tensors)


@compiled
@pytest.mark.parametrize("augment", [False, True])
@pytest.mark.parametrize("dataset", [Mnist(), Cifar10()], ids=str)
def test_compiled_crops_equal_plain_ones(dataset, augment, monkeypatch):
    def every_view():
        images = Images(pictures(3, *dataset.shape)[0], dataset, None, augment, CPU)
        views = torch.arange(images.views)
        return torch.cat([images.take(2 - views % 3, views), images.take(torch.arange(3))])

    found = every_view()
    monkeypatch.setattr(fused, "library", lambda: None)
    assert torch.equal(found, every_view())


@pytest.mark.slow
@pytest.mark.parametrize(("model", "path"), [("simple-cnn", "tuned"), ("mlp", "cohort")])
def test_without_a_compiler_a_run_works_and_records_its_path(model, path, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(small(model=model, train={"rounds": 1})))
    environment = os.environ | {"CC": "no-such-compiler", "CUDA_VISIBLE_DEVICES": ""}
    done = command("run", "run.json", "--out", ".", cwd=tmp_path, env=environment)
    assert not done.returncode
    assert fedcore.Result.load(tmp_path).provenance["trainer"] == path
    assert done.stderr.count("The C operators could not be built with `no-such-compiler`") == 1


def test_the_note_about_the_c_operators_gives_the_compilers_reason(tmp_path, monkeypatch, capsys):
    compiler = tmp_path / "cc"
    compiler.write_text(
        "#!/bin/sh\necho 'In file included from conv.c:' >&2\n"
        "echo 'fatal error: string.h: No such file' >&2\nexit 1\n"
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    assert fused.library.__wrapped__() is None
    assert "(fatal error: string.h: No such file)" in capsys.readouterr().err


@compiled
def test_the_path_follows_the_model_and_the_device():
    cnn, other = SimpleCnn().build((1, 8, 8), 10), Classifier(nn.Dropout(), nn.Linear(2, 2))
    assert choose_backend(cnn, CPU).name == "fused"
    assert type(choose_backend(cnn, torch.device("cuda"))) is CohortBackend
    assert choose_backend(other, CPU).name == "tuned"
    for network, device, name, message in [
        (other, "cpu", "cohort", "runs linear, mlp and simple-cnn only"),
        (cnn, "cuda", "fused", "needs the CPU"),
        (cnn, "cpu", "fuzed", "did you mean 'fused'"),
    ]:
        with pytest.raises(UserError, match=message):
            choose_backend(network, torch.device(device), name)
