"""Oversized options are refused while a run is planned, with the key and the limit."""

import re
import subprocess
import sys
import typing
from dataclasses import MISSING, fields

import numpy as np
import pytest
import torch
from PIL import Image

import fedcore
from fedcore import UserError
from fedcore.core.model import Model
from fedcore.core.part import Part
from fedcore.core.settings import Measure, Train, Tune
from fedcore.core.spec import KINDS
from fedcore.data.datasets.libraries import Torchvision
from fedcore.runs import plugins as plugin_loader
from fedcore.runs.resolve import resolve
from fedcore.util import limits
from fedcore.util.options import validate
from tests.helpers import personal, small
from tests.project import ROOT

SECTIONS = [("train", Train), ("measure", Measure), ("tune", Tune)]
SECTIONS += [
    (each.kind, each) for base in (Part, *KINDS.values()) for each in base.registered().values()
]


def holds_integers(annotation):
    return annotation is int or any(map(holds_integers, typing.get_args(annotation)))


def in_shape_of(annotation, number):
    """The number itself, or a pair of it for an option that takes several."""
    alternatives = (annotation, *typing.get_args(annotation))
    takes_several = any(typing.get_origin(each) is tuple for each in alternatives)
    return [number, number] if takes_several else number


INTEGER_OPTIONS = [
    (section, cls, name, annotation)
    for section, cls in SECTIONS
    for name, annotation in typing.get_type_hints(cls).items()
    if name in cls.option_names() and holds_integers(annotation)
]


def validated(section, cls, name, value):
    required = {f.name: "some-name" for f in fields(cls) if f.default is MISSING}
    return validate(cls, required | {name: value}, section)


def test_every_integer_option_has_a_limit():
    for section, cls, name, annotation in INTEGER_OPTIONS:
        cause = "(the value is over the limit of|should be less than)"
        refusal = rf"^{section}\.{name}: {cause}.* [\d,]{{4}}"
        with pytest.raises(UserError, match=refusal):
            validated(section, cls, name, in_shape_of(annotation, 10**30))
            pytest.fail(f"{cls.__name__}.{name} has no limit")


def test_each_limit_is_the_largest_value_allowed_and_is_in_the_manual():
    manual, seen = (ROOT / "docs/formats.md").read_text(), set()
    for section, cls, name, annotation in INTEGER_OPTIONS:
        key = f"{section}.{name}"
        if limit := limits.OPTION_LIMITS.get(key):
            seen.add(key)
            validated(section, cls, name, in_shape_of(annotation, limit))
            with pytest.raises(
                UserError, match=f"{key}: the value is over the limit of {limit:,};"
            ):
                validated(section, cls, name, in_shape_of(annotation, limit + 1))
            assert re.search(rf"^\|.*`{key}`.*\|.*(?<![\d,]){limit:,}(?![\d,])", manual, re.M)
    assert seen == set(limits.OPTION_LIMITS)


def mlp(*hidden):
    return {"name": "mlp", "hidden": list(hidden)}


def resnet(size, stem="small"):
    return {"name": "resnet-18", "size": size, "stem": stem}


# The digits have 1,442 training images of 64 pixels in 10 classes, and there are 10 clients.
TOO_LARGE = [
    (small(train={"rounds": 10**6 + 1}), "train.rounds: the value is over the limit of 1,000,000;"),
    (small(train={"epochs": 10**6}), "train.epochs: .* 1,442,000,000 samples.* 500,000,000"),
    (small(train={"steps": 10**7}), "train.steps: .* 3,200,000,000 samples"),
    (personal(method={"name": "ditto", "personal_epochs": 10**6}), "method.personal_epochs: a"),
    (personal(method={"name": "ft", "steps": 10**7}), "method.steps: .* 1,280,000,000 samples"),
    (
        small(aggregator={"name": "fltrust", "epochs": 10**6, "samples": 1000}),
        "aggregator.epochs: .* 1,000,000,000 samples",
    ),
    # 65 × 100,000 + 100,001 × 100,000 + 100,001 × 10
    (small(model=mlp(10**5, 10**5)), "model.hidden: .* 10,007,600,010 weights.* 2,000,000,000"),
    (small(model=mlp(*[1] * 10_001)), "model.hidden: it lists 10,001 layers.* 10,000"),
    (small(model={"name": "cnn", "channels": [10**4] * 2}), "model.channels, model.hidden: the"),
    ({"dataset": "cora", "model": {"name": "gin", "hidden": 10**5}}, "model.hidden: the model"),
    ({"dataset": "movielens-1m", "model": {"name": "mf", "rank": 10**6}}, "model.rank: the model"),
    (
        personal(method={"name": "fedem", "components": 1000}, model=mlp(10**5)),
        "method.components: 1,000 models of 7,500,010 weights.* 2,000,000,000",
    ),
    (
        personal(method={"name": "hypcluster", "clusters": 200}, model="resnet-18"),
        "method.clusters: 200 models",
    ),
    (
        {"dataset": "cifar-10", "model": resnet(1024)},
        "model.size: 60,000 images of 1,024 by 1,024 pixels take 176 GB.* 64 GB",
    ),
    ({"dataset": {"name": "pacs", "size": 4096}}, "dataset.size: .* images of 4,096"),
    ({"dataset": "pacs", "model": resnet(4096)}, "model.size: .* images of 4,096"),
    (small(model=resnet(2048)), "model.size, train.batch_size: a batch of 32 .* 256 GB.* 128 GB"),
    (
        personal(tune={"space": {"train.epochs": [1, 10**12]}}),
        "tune.space: train.epochs: the value is over",
    ),
]


@pytest.mark.parametrize(("given", "message"), TOO_LARGE)
def test_options_that_are_too_large_together_are_refused(given, message):
    with pytest.raises(UserError, match=message):
        resolve(given)


def test_the_refusals_need_no_torch():
    code = (
        "import sys, contextlib, fedcore.runs.resolve\n"
        f"for given, _ in {TOO_LARGE!r}:\n"
        "    with contextlib.suppress(fedcore.UserError):\n"
        "        fedcore.runs.resolve.resolve(given)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "given",
    [
        {"dataset": "tiny-imagenet", "model": {"name": "resnet-50", "size": 224}},
        {"dataset": "digits", "model": resnet(224)},  # clients hold a tenth of the images
        {"dataset": "office-home", "model": resnet(1024, "standard")},
        {"dataset": "cifar-100", "train": {"rounds": 10**5, "epochs": 1000}},
        {"dataset": "femnist", "method": {"name": "fedem", "components": 100}},
        {"dataset": "mnist", "model": mlp(*[8192] * 8), "train": {"batch_size": 10**9}},
        personal(train={"rounds": 10**9, "patience": 5}),
    ],
)
def test_large_but_real_runs_are_planned(given):
    assert resolve(given).name


def test_options_that_are_only_a_cap_work_at_their_limit():
    most = limits.LARGEST_INTEGER
    train = {"rounds": 1, "batch_size": most, "eval_every": most, "patience": most}
    spec = personal(train=train, aggregator={"name": "dnc", "coordinates": most})
    assert fedcore.run(spec).status == "completed"


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("linear", (3, 5, 7)),
        (mlp(), (9,)),
        (mlp(4, 6), (1, 8, 8)),
        ({"name": "cnn", "channels": [3, 5], "hidden": 7}, (3, 10, 14)),
        ({"name": "gin", "hidden": 6}, (11,)),
        ({"name": "mf", "rank": 3}, (5, 8)),
        (resnet(32), (3, 32, 32)),
        ({"name": "resnet-34", "stem": "standard"}, (3, 32, 32)),
        ("resnet-50", (3, 32, 32)),
    ],
)
def test_the_planned_count_of_weights_is_the_networks(model, shape):
    model = Model.parse(model)
    with torch.device("meta"):
        built = sum(parameter.numel() for parameter in model.build(shape, 13).parameters())
    assert model.footprint(shape, 13).weights == built


def test_a_folder_of_images_is_refused_before_it_is_decoded(tmp_path):
    for number in range(400):
        path = tmp_path / f"class-{number % 2}" / f"{number}.png"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"not an image")
    with pytest.raises(UserError, match=r"dataset\.size: 400 images of 8,192 .* 75 GB"):
        resolve({"dataset": {"name": "image-folder", "path": str(tmp_path), "size": 8192}})


def test_a_librarys_dataset_is_checked_once_its_size_is_known(monkeypatch):
    images = [(Image.fromarray(np.full((8, 8), k, np.uint8)), k % 2) for k in range(200)]
    monkeypatch.setattr(Torchvision, "_splits", lambda *_, **__: [images, images])
    dataset = {"name": "torchvision", "source": "MNIST"}
    monkeypatch.setattr(limits, "MOST_IMAGE_BYTES", 10**6)  # so that a miss costs no memory
    with pytest.raises(UserError, match=r"dataset\.size: 400 images of 64 by 64"):
        fedcore.run(small(dataset=dataset | {"size": 64}, model="linear"))
    endless = small(dataset=dataset | {"size": 8}, model="linear", train={"epochs": 100})
    monkeypatch.setattr("fedcore.runs.run_size.MOST_ROUND_SAMPLES", 1000)
    assert resolve(endless).name
    with pytest.raises(UserError, match=r"train\.epochs: .* 20,000 samples"):
        fedcore.run(endless)


def test_a_plugins_own_option_is_not_held_to_a_built_in_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(
        "from fedcore.plugin import Count, Part\n"
        "class Warm(Part):\n    name = 'warm'\n    steps: Count = 1\n"
    )
    plugin_loader.load(tmp_path / "mine.py")
    assert resolve(small(method={"name": "warm", "steps": 10**12})).method.parts[0].steps == 10**12
