"""A short run for each built-in component, and for each option that takes other code on a GPU."""

from typing import Any, NamedTuple

from fedcore.core.part import Part
from fedcore.core.spec import KINDS, Spec
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.util.errors import UserError
from gpu_check.stand_ins import CAUSAL, NO_DROPOUT

Given = dict[str, Any]

# How far a GPU's result may lie from the CPU's. Deep networks amplify rounding: an error of
# 5e-7 in each product moves ResNet-50's first step by 3 %, and a shallow network's by under 0.01 %.
TOLERANCE, DEEP_TOLERANCE = 2e-3, 0.2

_TRAIN = {"rounds": 2, "steps": 2, "batch_size": 8, "lr": 0.05, "sample_rate": 1}
ATR: Given = {
    "dataset": "optdigits",
    "model": {"name": "mlp", "hidden": [16]},
    "partition": {"name": "dirichlet", "clients": 5, "beta": 2},
    "train": _TRAIN | {"drop_last": False},
}
PFL = overlay(ATR, {"protocol": "pfl", "train": {"eval_every": 1, "patience": None}})
_CNN = {"model": {"name": "cnn", "channels": [4, 8], "hidden": 16}}
_DOMAINS = ATR | {
    "dataset": "optdigits-domains",
    "partition": {"name": "domain", "held_out": "bold", "ratio": 1},
}
_TWO_CLIENTS = {"partition": {"clients": 2}}
_OWN_SPLITS = {"train": _TRAIN | {"eval_every": 1, "patience": None, "unseen": 0}}
_GRAPH = overlay(_OWN_SPLITS, {"dataset": "cora", "train": {"batch_size": 10**5}}, _TWO_CLIENTS)
_RATINGS = overlay(_OWN_SPLITS, {"dataset": "movielens-100k", "train": {"lr": 2}}, _TWO_CLIENTS)
TEXT = overlay(_OWN_SPLITS, {"dataset": "cola", "partition": {"clients": 2, "beta": 5}})
_CHAINS = {
    "dataset": "chain-arithmetic",
    "partition": {"name": "iid", "clients": 4},
    "model": {"name": "tiny-transformer", "new_tokens": 6, "pretraining_steps": 2},
    "train": _TRAIN | {"optimizer": "sgd", "eval_every": 1, "eval_samples": 8},
    "measure": {"self_consistency": False},
}
_PRETRAINED = overlay(
    _CHAINS, {"model": {"name": "causal-lm", "path": CAUSAL, "new_tokens": 6}, "method": "flora"}
)
_DEEP = overlay(ATR, _TWO_CLIENTS, {"train": {"rounds": 1, "steps": 1, "lr": 0.01}})
_PHOTOS = overlay(_DOMAINS, _CNN) | {
    "dataset": {"name": "office-caltech", "size": 16},
    "partition": {"name": "domain", "held_out": "dslr", "ratio": 1},
}

_ATTACKED_FEDBN = {"method": "fedbn-ditto", "attack": {"name": "ipm", "ratio": 0.25}}
_COPA = {"method": "copa-dg"}

# A component is tried in the first of these that gives it a meaning.
_SETTINGS = [ATR, PFL, overlay(PFL, _CNN), _DOMAINS, _GRAPH, _RATINGS, TEXT, _CHAINS]
_KINDS = {"method": Part} | {
    kind: KINDS[kind]
    for kind in ("model", "aggregator", "attack", "privacy", "devices", "compression")
}
# Options without a default, and those that keep a run short or free of dropout.
_OPTIONS: dict[str, Given] = {
    "model bert-tiny": {"repository": NO_DROPOUT},
    "model hugging-face": {"repository": NO_DROPOUT},
    "model causal-lm": {"path": CAUSAL, "new_tokens": 6},
    "model gin": {"dropout": 0},
    "model resnet-18": {"size": 8},
    "model resnet-34": {"size": 8},
    "model resnet-50": {"size": 8},
    "model torchvision": {"source": "shufflenet_v2_x0_5", "size": 40},
    "attack a3fl": {"passes": 2},
    "aggregator crfl": {"votes": 3},
    "aggregator fltrust": {"samples": 16, "epochs": 1},
    "aggregator multi-krum": {"m": 3},
    "aggregator sageflow": {"samples": 16, "entropy": 5},
}
# The cases that need a library which a bare GPU machine may lack.
LIBRARIES = {"aggregator signguard": "sklearn"} | dict.fromkeys(
    ("privacy dp-fedavg", "privacy dp-sgd", "adaptive clipping"), "dp_accounting"
)


class Case(NamedTuple):
    name: str
    given: Given
    # None if the CPU's result must differ: a GPU draws other dropout masks, it has bfloat16, and
    # several steps of a deep network amplify its rounding.
    tolerance: float | None = TOLERANCE

    @property
    def spec(self) -> Spec:
        return resolve(self.given)


def all_cases() -> list[Case]:
    components = [
        _case_for(kind, name)
        for kind, base in _KINDS.items()
        for name, component in sorted(base.registered().items())
        if component.is_built_in()
    ]
    return components + _combinations()


def _case_for(kind: str, name: str) -> Case:
    title = f"{kind} {name}"
    own: Given = {kind: {"name": name, **_OPTIONS.get(title, {})}}
    if kind == "model" and name.startswith(("resnet", "torchvision")):
        return Case(title, overlay(_DEEP, own), DEEP_TOLERANCE)
    if kind == "aggregator":
        own["attack"] = "random-noise"  # something to defend against
    if name == "feddecorr":
        # It divides by each feature's spread. At seed 0 one spread is 0.0001, which magnifies
        # rounding errors a thousandfold, on a CPU too.
        own["seed"] = 1
    for setting in _SETTINGS:
        given = overlay(setting, own)
        try:
            resolve(given)
        except UserError:
            continue
        return Case(title, given)
    raise LookupError(f"no setting suits the {title}; add one to {__file__}")


def _combinations() -> list[Case]:
    augmented = {"train": {"augment": True}}
    mixed = {"train": {"mixed_precision": True}}
    small_cnn = overlay(ATR, _TWO_CLIENTS, augmented, {"model": "simple-cnn"})
    longer = {"train": {"rounds": 2, "steps": 4}}
    resnet = {"model": {"name": "resnet-18", "size": 8}}
    mobilenet = {"model": {"name": "torchvision", "source": "mobilenet_v3_small", "size": 40}}
    adamw = {"train": {"optimizer": "adamw", "lr": 1e-3, "clip": 1}}
    detector = {"aggregator": {"name": "fldetector", "start": 0, "window": 2}, "attack": "ipm"}
    return [
        Case("adamw with clipping", overlay(ATR, longer, adamw)),
        Case("ratings in large batches", overlay(_RATINGS, {"train": {"batch_size": 4096}})),
        Case("several steps of a resnet", overlay(_DEEP, longer, resnet), None),
        Case("several steps with dropout", overlay(_DEEP, longer, mobilenet), None),
        Case("shifted and mirrored images", overlay(small_cnn, {"dataset": "cifar-10"})),
        Case("photographs", overlay(_PHOTOS, augmented)),
        Case("photographs with copa", overlay(_PHOTOS, augmented, {"method": "copa-da"})),
        Case("nearest-neighbour mixing", overlay(ATR, {"aggregator": "nnm-rfa", "attack": "lie"})),
        Case("buckets", overlay(ATR, {"aggregator": "bucketing-sageflow", "attack": "mimic"})),
        Case("a detector at work", overlay(ATR, detector, {"train": {"rounds": 5}})),
        Case(
            "adaptive clipping", overlay(ATR, {"privacy": {"name": "dp-fedavg", "adaptive": True}})
        ),
        Case("fang against krum", overlay(ATR, {"aggregator": "krum", "attack": "fang"})),
        Case("fedopt with adam", overlay(ATR, {"method": {"name": "fedopt", "optimizer": "adam"}})),
        Case("shapley values", overlay(ATR, {"measure": {"shapley": True}})),
        Case("private layers under attack", overlay(PFL, _CNN, _ATTACKED_FEDBN)),
        Case("ratings split by item", overlay(_RATINGS, {"partition": {"name": "item"}})),
        Case("relative positions", overlay(_CHAINS, {"model": {"positions": "relative"}})),
        Case("a pretrained base that changes", _PRETRAINED),
        Case("a checkpointed base", overlay(_PRETRAINED, {"model": {"checkpointing": True}})),
        Case("a base in bfloat16", overlay(_PRETRAINED, {"model": {"bfloat16": True}}), None),
        Case("sampled answers", overlay(_CHAINS, {"measure": {"self_consistency": True}}), None),
        Case("gin with dropout", _GRAPH, None),
        Case("bert-tiny with dropout", TEXT, None),
        Case("mixed precision, batched", overlay(small_cnn, mixed, {"method": "moon"}), None),
        Case("mixed precision, photographs", overlay(_PHOTOS, augmented, mixed, _COPA), None),
        Case("mixed precision, graph", overlay(_GRAPH, mixed), None),
    ]
