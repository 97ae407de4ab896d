"""Says which runs a paper made for a cell, and computes the cell's value from their results."""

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
_UNEQUAL_DEVICES = "-hetero-device"
_WITH_PUBLISHED_SPLIT = ("cora", "citeseer", "pubmed", "cifar-10", "cola", "sst-2")

Given = dict[str, Any]  # a spec as a user would write it


def specs_of(cell: Cell) -> list[Given]:
    """Return a cell's specs, without a seed. A decline has the attacked run, then the clean one."""
    _require_used(cell)
    given: Given = {"protocol": PROTOCOLS[cell.paper], "dataset": cell.dataset}
    given["partition"] = {"beta": float(cell.beta)} if cell.beta else {}
    if cell.paper == "pfl-bench":
        return [_pfl_bench_spec(cell, given)]
    if cell.table == _HELD_OUT:
        domains = [cell.domain] if cell.domain else getattr(dataset_of(given), "names", ())
        if not domains:
            raise UserError(
                f"dataset: {cell.dataset} has no domain to hold out; name another dataset"
            )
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
    """Refuse a column that changes no run, as it would label a result as what it is not."""
    atr = cell.paper == "atr-bench"
    attacked = atr and cell.table in (_BYZANTINE, _BACKDOOR)
    used = {
        "attack": attacked,
        "byzantine_ratio": attacked and cell.attack not in ("", "none"),
        "beta": not (atr and cell.table == _HELD_OUT),
        "domain": atr and not attacked,
        "sample_rate": not atr,
    }
    for column, is_used in used.items():
        if getattr(cell, column) and not is_used:
            raise UserError(
                f"{column}: {cell.paper}'s Table {cell.table} does not use this key; remove it"
            )


def _pfl_bench_spec(cell: Cell, given: Given) -> Given:
    method: Given = {"name": cell.method.removesuffix(_UNEQUAL_DEVICES)}
    if "fedbn" in cell.method:
        method["estimate"] = True
    given = given | {"method": method}
    if cell.method.endswith(_UNEQUAL_DEVICES):
        given["devices"] = "unequal"
    if cell.dataset in _WITH_PUBLISHED_SPLIT:
        given["partition"] |= {"published": True}
    if cell.sample_rate:
        given["train"] = {"sample_rate": float(cell.sample_rate)}
    return given


def value_of(cell: Cell, results: list[Result]) -> float | None:
    """Return the cell's value in the paper's units, or None if the runs do not have it."""
    key = "accuracy" if cell.metric == "accuracy-decline" else stored_as(cell.metric)
    if cell.domain and cell.table != _HELD_OUT:
        key += f"/{cell.domain}"
    if not all(key in result.metrics for result in results):
        return None
    values = [result.metrics[key] for result in results]
    if cell.metric == "accuracy-decline":
        return values[-1] - values[0]
    if cell.metric == "performance-deviation":  # the paper prints the variance, divided by 100
        return values[0] ** 2 / 100
    return fmean(values)
