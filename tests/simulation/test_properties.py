"""Seeded property tests: any input is understood, or refused in words."""

import bz2
import contextlib
import gzip
import json
import pickle
import re

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcore import UserError
from fedcore.core.dataset import Dataset
from fedcore.core.part import Part
from fedcore.core.settings import Train
from fedcore.core.spec import KINDS
from fedcore.data import formats
from fedcore.runs.resolve import KEYS, resolve
from fedcore.studies.plan import Plan
from fedcore.util.files import read_yaml
from tests.helpers import personal
from tests.project import Project, study

BASES = KINDS | {"method": Part}
NAMES = {kind: sorted(set(base.registered()) - {"torchvision"}) for kind, base in BASES.items()}
OPTIONS = {
    o for base in BASES.values() for c in base.registered().values() for o in c.option_names()
}
WORDS = st.sampled_from(sorted({"name", "trials", "space", *OPTIONS, *Train.option_names()}))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**7) | st.floats() | st.text("ab1.-", max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(WORDS | st.integers(0, 1), inner, max_size=2)
    ),
    max_leaves=4,
)


@st.composite
def specs(draw):
    spec = {"dataset": "optdigits", "protocol": draw(st.sampled_from(["atr", "pfl"]))}
    for key in draw(
        st.sets(st.sampled_from([k for k in KEYS if k != "plugins"]), min_size=1, max_size=2)
    ):
        spec[key] = draw(VALUES)
        if key in NAMES and draw(st.booleans()):
            component = BASES[key].find(name := draw(st.sampled_from(NAMES[key])))
            own = st.sampled_from([*component.option_names(), "other"])
            spec[key] = draw(st.dictionaries(own, VALUES, max_size=1)) | {"name": name}
    return spec


@settings(max_examples=500)
@given(specs())
def test_a_spec_is_refused_in_words_or_survives_a_round_trip(spec):
    with contextlib.suppress(UserError):
        resolved = resolve(spec)
        spec = None
    if spec is None:
        again = resolve(json.loads(json.dumps(resolved.to_dict(), allow_nan=False)))
        assert again.name == resolved.name and re.fullmatch(r"\w[\w-]+", resolved.name, re.ASCII)


@given(st.data())
def test_a_name_ignores_spelling_and_order_and_heeds_every_value(data):
    parts = data.draw(st.permutations(["ditto", "fedprox", "fedopt", "ft"]))
    spelt = data.draw(st.sampled_from("-_ +")).join(
        data.draw(st.sampled_from([p, p.upper()])) for p in parts
    )
    rate, other = data.draw(st.lists(st.floats(1e-6, 9), min_size=2, max_size=2, unique=True))
    plain = personal(method="ditto-fedprox-fedopt-ft", train={"lr": rate, "clip": 2.0})
    shuffled = data.draw(st.permutations(list((plain | {"method": spelt}).items())))
    same = dict(shuffled) | {"train": plain["train"] | {"clip": 2, "lr": repr(rate)}}
    assert resolve(same).name == resolve(plain).name
    assert resolve(plain | {"train": plain["train"] | {"lr": other}}).name != resolve(plain).name


@settings(max_examples=300)
@given(text=st.text("ab:-[]{}&*!|>'\"#?, \n\t1e.<", max_size=25))
def test_any_yaml_is_read_or_refused_in_words(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.yaml").write_text(text)
    try:
        assert isinstance(read_yaml(path), dict)
    except UserError as error:
        assert str(error).startswith(str(path))


def read_as(name):
    return lambda path: Dataset.parse(name).read([path])


LEAF = {"user_data": {"a": {"x": [[0.5] * 784], "y": [3]}}}
READERS = {
    "a.idx": (b"\0\0\x08\x01\0\0\0\x03abc", lambda path: formats.read_idx(path, 1)),
    "a.gz": (gzip.compress(b"\0\0\x08\x01\0\0\0\x03abc"), lambda path: formats.read_idx(path, 1)),
    "a.svm": (b"3 1:0.5 4:-1\n10 2:1\n", lambda path: formats.read_libsvm_digits(path, 2)),
    "a.bz2": (bz2.compress(b"3 1:0.5\n"), lambda path: formats.read_libsvm_digits(path, 2)),
    "u.data": (b"1\t2\t3\t0\n4\t2\t5\t0\n", read_as("movielens-100k")),
    "a.json": (json.dumps(LEAF).encode(), read_as("femnist")),
    "dev.tsv": (b"sentence\tlabel\ngood\t1\nbad\t0\n", read_as("sst-2")),
    "a.pickle": (pickle.dumps({1: np.arange(3)}, 2), lambda path: _unpickled(path)),
}


def _unpickled(path):
    with formats.reading(path):
        return formats.unpickled(path.read_bytes())


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=100)
@given(place=st.integers(0, 200), cut=st.integers(0, 200), put=st.binary(max_size=2))
def test_a_damaged_file_is_read_or_refused_in_words(tmp_path_factory, name, place, cut, put):
    (whole, read), path = READERS[name], tmp_path_factory.getbasetemp() / name
    path.write_bytes(whole)
    assert len(read(path))
    place %= len(whole)
    path.write_bytes(whole[:place] + put + whole[place + cut :])
    try:
        read(path)
    except UserError as error:
        assert name in str(error)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LAUGHS, "aliases expand"),
        ("a: &a [*a]", "refers to itself"),
        ("a: " + "[" * 5000, "nested too deeply"),
        ("#" * 2**21, "over 1 MB"),
        (
            yaml.safe_dump(
                study(
                    grid={
                        f"train.{k}": list(range(1, 101))
                        for k in ("lr", "rounds", "epochs", "clip")
                    }
                )
            ),
            "cells, over 100,000",
        ),
        (
            yaml.safe_dump(
                study(
                    base={
                        "dataset": "movielens-10m",
                        "partition": {"name": "natural", "clients": 10**9},
                    }
                )
            ),
            "at most 1,000,000",
        ),
        (yaml.safe_dump(study(base=personal(partition={"clients": 130}))), "there are 1154"),
        (
            yaml.safe_dump(study(base=personal(partition={"clients": 30, "independent": True}))),
            "there are 288",
        ),
    ],
    ids=[
        "aliases",
        "cycle",
        "depth",
        "size",
        "grid",
        "clients",
        "training pool",
        "validation pool",
    ],
)
def test_what_is_too_large_is_refused_before_it_is_built(tmp_path, text, message):
    Project(tmp_path, {})
    (tmp_path / "config/studies/a.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        Plan({}, tmp_path / "config")


def test_every_studys_mistake_is_reported_at_once_and_the_configs_too(tmp_path):
    Project(
        tmp_path, {"a": study(["fedprx"]), "b": study(base={"dataset": "usps", "train": {"lr": 0}})}
    )
    with pytest.raises(UserError, match=r"a\.yaml: .*fedprox.*\nerror: .*b\.yaml: train\.lr"):
        Plan({}, tmp_path / "config")
    with pytest.raises(UserError, match="data_dir: there is no folder"):
        Plan({"data_dir": "absent"}, tmp_path / "config")
    (tmp_path / "config/config.yaml").write_text("preset: demo\npreset: paper\n")
    with pytest.raises(UserError, match="line 2: the key 'preset' is repeated"):
        Plan({}, tmp_path / "config")
