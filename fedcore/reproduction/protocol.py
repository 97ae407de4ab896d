"""The runs behind a published cell, and the cell's value from their results."""

from statistics import fmean
from typing import Any

from fedcore.core.result import Result
from fedcore.evaluation.metrics import stored_as
from fedcore.reproduction.cells import Cell
from fedcore.runs.resolve import dataset_of
from fedcore.util.errors import UserError

SEEDS = {"atr-bench": [0], "pfl-bench": [1, 2, 3]}
PROTOCOLS = {"atr-bench": "atr", "pfl-bench": "pfl"}
_BYZANTINE, _BACKDOOR, _HELD_OUT = "7", "8", "10"  # ATR-Bench's tables
_BACKDOOR_RATIO = 0.2  # from the paper's launch scripts
_UNEQUAL = "-hetero-device"
_KNOWN_SPLITS = ("cora", "citeseer", "pubmed", "cifar-10", "cola", "sst-2")
_WITH_BATCH_NORM = ("cora", "citeseer", "pubmed", "cifar-10", "femnist")

Given = dict[str, Any]


def specs_of(cell: Cell) -> list[Given]:
    """Without a seed. A decline has the attacked run and then the clean one."""
    _require_used(cell)
    given: Given = {"protocol": PROTOCOLS[cell.paper], "dataset": cell.dataset}
    given["partition"] = {"beta": float(cell.beta)} if cell.beta else {}
    if cell.paper == "pfl-bench":
        return [_personalised(cell, given)]
    if cell.table == _HELD_OUT:
        domains = [cell.domain] if cell.domain else getattr(dataset_of(given), "names", ())
        if not domains:
            raise UserError(f"dataset: {cell.dataset} has no domain to hold out; name another")
        return [given | {"method": cell.method, "partition": {"held_out": d}} for d in domains]
    if cell.table not in (_BYZANTINE, _BACKDOOR) or cell.attack in ("", "none"):
        return [given | {"method": cell.method}]
    clean = given | {"method": "fedprox" if cell.table == _BYZANTINE else "fedavg"}
    proxy = {"proxy": "svhn", "samples": 5000} if cell.method in ("fltrust", "sageflow") else {}
    attack = {"name": cell.attack, "ratio": float(cell.byzantine_ratio or _BACKDOOR_RATIO)}
    if cell.attack in ("min-sum", "min-max"):
        attack["direction"] = "plus-std"  # the sign that these attacks' authors use
    attacked = clean | {"aggregator": {"name": cell.method, **proxy}, "attack": attack}
    return [attacked, clean] if cell.metric == "accuracy-decline" else [attacked]


def _require_used(cell: Cell) -> None:
    """A column that changed no run would label a result as what it is not."""
    atr = cell.paper == "atr-bench"
    attacked = atr and cell.table in (_BYZANTINE, _BACKDOOR)
    used = {
        "attack": attacked,
        "byzantine_ratio": attacked and cell.attack not in ("", "none"),
        "beta": not (atr and cell.table == _HELD_OUT),
        "domain": atr and not attacked,
        "sample_rate": not atr,
    }
    for column in (name for name, counts in used.items() if getattr(cell, name) and not counts):
        raise UserError(f"{column}: {cell.paper}'s Table {cell.table} has no use for it; remove it")


def _personalised(cell: Cell, given: Given) -> Given:
    method: Given = {"name": cell.method.removesuffix(_UNEQUAL)}
    if "fedbn" in cell.method and cell.dataset in _WITH_BATCH_NORM:
        method["estimate"] = True
    given = given | {"method": method}
    if cell.method.endswith(_UNEQUAL):
        given["devices"] = "unequal"
    if cell.dataset in _KNOWN_SPLITS:
        given["partition"] = given["partition"] | {"published": True}
    return given | ({"train": {"sample_rate": float(cell.sample_rate)}} if cell.sample_rate else {})


def value_of(cell: Cell, results: list[Result]) -> float | None:
    """In the paper's units; None if the runs do not have it."""
    key = "accuracy" if cell.metric == "accuracy-decline" else stored_as(cell.metric)
    if cell.domain and cell.table != _HELD_OUT:
        key += f"/{cell.domain}"
    if not all(key in result.metrics for result in results):
        return None
    values = [result.metrics[key] for result in results]
    if cell.metric == "accuracy-decline":
        return values[-1] - values[0]
    return values[0] ** 2 / 100 if cell.metric == "performance-deviation" else fmean(values)
