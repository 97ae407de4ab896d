"""The back ends that run a network's own modules in another way, against the plain one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.core.job import Job, Query
from fedcore.core.network import Classifier
from fedcore.core.samples import Samples
from fedcore.core.settings import Train
from fedcore.data.datasets.single import Cifar10, Mnist
from fedcore.data.images import Images
from fedcore.data.tensors import PADDING, Rows, Tokens
from fedcore.models.networks import Wrapped, normalised_convnet, resnet
from fedcore.training.backends import choose_backend, products, tuned
from fedcore.training.trainer import Trainer
from fedcore.util.randomness import torch_seeded
from tests.helpers import CPU, METHODS, NORMALISED, played, small, start, suited
from tests.raw_files import pictures
from tests.references import smooth_relu
from tests.simulation.test_resume import assert_resumes_exactly
from tests.training.test_backends import assert_same, on_gpu, varied_jobs

SIZES = (1, 45, 20, 7, 38)  # in batches of 19, two clients end on a batch of one sample


@pytest.fixture(autouse=True)
def every_choice_for_small_layers(monkeypatch):
    monkeypatch.setattr(products, "is_onednn_faster", lambda: True)
    monkeypatch.setattr(products, "_FEWEST_PRODUCTS", 1)
    monkeypatch.setattr(products, "_LARGE_WEIGHT", 1)
    monkeypatch.setattr(tuned, "_MANY_CHANNELS", 2)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def images(dataset, device):
    pixels, labels = pictures(sum(SIZES), *dataset.shape)
    return Samples.all_of(Images(pixels, dataset, 8, True, device), labels)


def sentences(device):
    random = np.random.default_rng(0)
    ids = random.integers(1, 50, (sum(SIZES), 24), np.int32)
    ids[np.arange(24) >= random.integers(2, 25, (len(ids), 1))] = PADDING
    return Samples.all_of(Tokens(ids, device), random.integers(3, size=len(ids)))


def small_resnet():
    """torchvision's blocks with few channels, as a whole ResNet amplifies rounding."""
    from torchvision.models.resnet import BasicBlock, Bottleneck

    network = resnet("resnet18", 10, small_stem=True)
    body, shortcut = network.body[1], nn.Sequential(nn.Conv2d(4, 8, 1, 2), nn.BatchNorm2d(8))
    body.conv1, body.bn1 = nn.Conv2d(3, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)
    body.layer1, body.layer2 = BasicBlock(4, 4), Bottleneck(4, 2, 2, shortcut)
    body.layer3 = body.layer4 = nn.Identity()
    network.head = nn.Linear(8, 10)
    return network


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    from transformers import BertConfig, BertModel

    from fedcore.models.text import TextClassifier

    folder = tmp_path_factory.mktemp("bert")
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = BertConfig(vocab_size=50, num_hidden_layers=3, initializer_range=0.2, **sizes)
    with torch_seeded((0,), CPU):
        BertModel(config).save_pretrained(folder)
    return lambda: TextClassifier(folder, 3)


def outcome(build, samples_on, path, device, options):
    device = torch.device(device)
    with torch_seeded((0,), CPU):
        trainer = Trainer(build(), device, 2, path)
        offsets = 0.01 * torch.randn(len(SIZES), len(trainer.initial_weights)).to(device)
    parts, samples = np.split(np.arange(sum(SIZES)), np.cumsum(SIZES)[:-1]), samples_on(device)
    clients = [
        Query(trainer.initial_weights + offset, trainer.initial_statistics, samples.subset(part))
        for offset, part in zip(offsets, parts, strict=True)
    ]
    with smooth_relu(), trainer.workers.started():
        fits = trainer.fit(varied_jobs(clients, **options))
        queries = [Query(fit.weights, fit.statistics, fit.job.samples) for fit in fits]
        outputs = [*trainer.predict(queries), *trainer.predict(queries, "features")]
    assert fits[1].delta.any()
    return [each for fit in fits for each in (fit.weights, fit.statistics, fit.velocity)], outputs


def assert_like_plain(build, samples_on, path, device, options):
    state, outputs = outcome(build, samples_on, path, device, options)
    plain_state, plain_outputs = outcome(build, samples_on, "plain", "cpu", options)
    for found, expected in zip([*state, *outputs], [*plain_state, *plain_outputs], strict=True):
        # BatchNorm divides by small variances, so rounding is relative to the largest value.
        largest = expected.abs().max().item() if len(expected) else 0
        torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=1e-4 * largest)


OPTIONS = pytest.mark.parametrize(
    "options", [{"epochs": 2, "drop_last": False}, {"clip": 0.5, "drop_last": True}], ids=str
)
CONVOLUTIONAL = {
    "grey cnn": (lambda: normalised_convnet((1, 8, 8), (4, 6), 12, 10), Mnist()),
    "colour cnn": (lambda: normalised_convnet((3, 8, 8), (4, 6), 12, 10), Cifar10()),
    "grey resnet": (small_resnet, Mnist()),
    "colour resnet": (small_resnet, Cifar10()),
}


@OPTIONS
@pytest.mark.parametrize("model", CONVOLUTIONAL)
@pytest.mark.parametrize(
    ("path", "device"),
    [("tuned", "cpu"), ("grouped", "cpu"), pytest.param("grouped", "cuda", marks=on_gpu)],
)
def test_convolutional_networks_match_the_plain_path(path, device, model, options):
    build, dataset = CONVOLUTIONAL[model]
    assert_like_plain(build, lambda device: images(dataset, device), path, device, options)


@pytest.mark.parametrize("library", ["oneDNN", "MKL"])
@pytest.mark.parametrize("stride", [1, 2, (1, 2)], ids=str)
def test_a_small_map_is_convolved_as_a_product_with_the_same_gradients(
    monkeypatch, library, stride
):
    monkeypatch.setattr(products, "is_onednn_faster", lambda: library == "oneDNN")
    layer, maps = nn.Conv2d(5, 6, 3, stride, 1), torch.randn(2, 5, 3, 5, requires_grad=True)

    def with_gradients(outputs):
        return outputs, *torch.autograd.grad(outputs.sin().sum(), [maps, *layer.parameters()])

    expected = with_gradients(layer(maps))
    monkeypatch.setattr(torch.nn.functional, "conv2d", None)
    torch.testing.assert_close(with_gradients(tuned._convolution(layer, maps)), expected)


@pytest.mark.parametrize("positions", ["learned", "relative"])
def test_the_tiny_transformer_matches_the_plain_path(positions):
    model = {"name": "tiny-transformer", "positions": positions}
    train = {"steps": 2, "optimizer": "sgd", "batch_size": 4}  # Adam would amplify rounding
    spec = {"dataset": "chain-arithmetic", "model": model, "train": train}
    plain, fast = (played(start(spec, path=path), 1).server.weights for path in ("plain", "tuned"))
    torch.testing.assert_close(fast, plain)
    assert not torch.equal(fast, start(spec).server.weights)


@OPTIONS
@pytest.mark.parametrize("path", ["packed", "tuned"])
def test_bert_matches_the_plain_path_with_the_same_dropout(bert, path, options):
    assert_like_plain(bert, sentences, path, "cpu", options)


class Viewing(nn.Module):
    """A user's network, which relies on PyTorch's default layout and changes values in place."""

    def __init__(self):
        super().__init__()
        self.convolution, self.dropout = nn.Conv2d(1, 4, 3), nn.Dropout()
        self.hidden, self.out = nn.Linear(36, 5, bias=False), nn.Linear(20, 10)

    def forward(self, images):
        maps = self.dropout(self.convolution(images)).view(len(images), 4, 36)
        return self.out(self.hidden(maps).tanh_().flatten(1))


def test_a_users_network_keeps_its_layout_and_its_dropout():
    def build():
        return Wrapped(Viewing())

    assert_like_plain(build, lambda device: images(Mnist(), device), "tuned", "cpu", {})


ADDING_LAYERS = ("copa-da", "copa-dg")


def vectors_of(state):
    """Every shared model, and all that the clients keep."""
    shared = [(each.server.weights, each.server.statistics) for each in state.models]
    kept = [state.client(client).memory.values() for client in sorted(state.memories)]
    return [vector for vectors in (*shared, *kept) for vector in vectors]


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("path", ["tuned", "grouped"])
def test_every_method_matches_the_plain_path(path, method):
    given = suited(method, model=NORMALISED, train={"steps": 2, "lr": 0.01, "batch_size": 8})
    if method == "fedrep":
        given["method"] = {"name": method, "head_epochs": 1}
    if path == "grouped" and method in ADDING_LAYERS:
        with pytest.raises(UserError, match="'grouped' cannot run the layer"):
            start(given, path=path)
        return
    with smooth_relu():
        found, expected = (played(start(given, path=each), 2) for each in (path, "plain"))
    for vector, other in zip(vectors_of(found), vectors_of(expected), strict=True):
        assert_same(vector, other)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["tuned", "grouped"])
def test_resume_is_exact(path, tmp_path):
    train = {"rounds": 4, "steps": 3, "sample_rate": 0.5, "batch_size": 50, "drop_last": False}
    spec = small(model=NORMALISED, method="scaffold", train=train)
    assert_resumes_exactly(spec, tmp_path, trainer=path, threads=2)
    assert fedcore.Result.load(tmp_path).provenance["trainer"] == path


class SummedBiases(nn.Module):
    def __init__(self):
        super().__init__()
        self.one, self.other = nn.Parameter(torch.zeros(2)), nn.Parameter(torch.zeros(2))

    def forward(self, inputs):
        return inputs + (self.one + self.other)


def test_two_weights_that_get_one_gradient_tensor_are_each_clipped_once():
    # Each gradient is (-0.5, 0.5), so the whole has the norm 1 and is scaled by 0.1.
    trainer = Trainer(Wrapped(SummedBiases()), CPU)
    samples = Samples.all_of(Rows(np.zeros((1, 2), np.float32), CPU), np.array([0]))
    train = replace(Train(), epochs=1, batch_size=1, lr=1, momentum=0, weight_decay=0, clip=0.1)
    job = Job(samples, trainer.initial_weights, trainer.initial_statistics, train, ())
    assert trainer.fit([job])[0].weights.tolist() == pytest.approx([0.05, -0.05, 0.05, -0.05])


def test_the_path_follows_the_network_and_the_device(bert):
    cnn, cuda = normalised_convnet((1, 8, 8), (4, 6), 12, 10), torch.device("cuda")
    dropping = Classifier(nn.Sequential(nn.Conv2d(1, 1, 1), nn.Dropout()), nn.Linear(2, 2))
    hooked = bert()
    hooked.body.bert.pooler.register_forward_hook(lambda *given: None)
    networks = [cnn, small_resnet(), dropping, bert(), hooked]
    on_cpu = ["tuned", "tuned", "tuned", "packed", "tuned"]
    assert [choose_backend(each, CPU).name for each in networks] == on_cpu
    on_cuda = ["grouped", "grouped", "plain", "plain", "plain"]
    assert [choose_backend(each, cuda).name for each in networks] == on_cuda


@pytest.mark.parametrize("path", ["tuned", "cohort", "grouped"])
@pytest.mark.parametrize(
    "changes",
    [
        {"privacy": "dp-sgd"},
        {"attack": "model-replacement"},
        {"attack": "neurotoxin"},
        {"attack": {"name": "a3fl", "passes": 1}},
    ],
    ids=str,
)
def test_steps_that_privacy_or_an_attack_plans_match_the_plain_path(path, changes):
    model = NORMALISED if path == "grouped" else "mlp"
    given = small(model=model, train={"steps": 2, "lr": 0.01, "batch_size": 8}, **changes)
    if path == "grouped" and "privacy" in changes:  # DP-SGD refuses BatchNorm
        with pytest.raises(UserError, match="mixes the samples"):
            start(given, path=path)
        return
    with smooth_relu():
        found, expected = (played(start(given, path=each), 2) for each in (path, "plain"))
    assert_same(found.server.weights, expected.server.weights)
