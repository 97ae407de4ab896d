"""A study's values for each client, which make the axis `client` of a table or a figure."""

import math
from typing import Any

import pandas as pd

from fedcore.core.task import Metric
from fedcore.data.text_files import natural_order
from fedcore.evaluation.metrics import METRICS, PER_CLIENT
from fedcore.report.collected import NOT_APPLICABLE, Collected, of_one_client
from fedcore.util.errors import UserError

ALL = "All clients"
MOST_CLIENTS = 500
_UNSEEN = "An unseen client, which took no part in this run's training; see `train.unseen`."


def client_labels(study: Collected) -> dict[str, str]:
    """Return the axis: each client's name in order, and last the label of all together."""
    scored = study.clients[~study.clients["metric"].isin(list(PER_CLIENT))]
    names = sorted(set(scored["name"]) - {ALL}, key=natural_order)
    if len(names) > MOST_CLIENTS:
        raise UserError(
            f"table: the runs have {len(names):,} clients, and a table or figure shows at most "
            f"{MOST_CLIENTS}; remove the axis `client`, and read `per_client` in the results"
        )
    return dict(zip(names, names, strict=True)) | {ALL: "all"}


def values_by_client(study: Collected, metric: str) -> pd.DataFrame:
    """Return the rows of `Collected.values`, once for each client and once for all together."""
    is_pooled = metric == "macro-f1" and (study.metrics["metric"] == "pooled-macro-f1").any()
    together, clients = study.values("pooled-macro-f1" if is_pooled else metric), study.clients
    own = clients[clients["metric"] == of_one_client(metric)]
    values = dict(zip(zip(own["run"], own["name"], strict=True), own["value"], strict=True))
    flagged = clients[(clients["metric"] == "unseen") & (clients["value"] > 0)]
    unseen, scored = set(zip(flagged["run"], flagged["name"], strict=True)), set(own["run"])
    losses = clients[clients["metric"] == "loss"].dropna(subset="value")
    tested = set(zip(losses["run"], losses["name"], strict=True))

    def of_client(row: dict[str, Any], name: str) -> dict[str, Any]:
        run = next(iter(row["runs"]), None)
        if name == ALL or run is None or not (row["status"] == "completed" or run in scored):
            return {}
        value = values.get((run, name), math.nan)
        if not math.isnan(value):
            remark = _UNSEEN if (run, name) in unseen else ""
            return {"value": value, "status": "completed", "reason": "", "remark": remark}
        reason = _why_none(metric, run in scored, (run, name) in values, (run, name) in tested)
        return {"value": value, "status": NOT_APPLICABLE, "reason": reason}

    rows = [
        row | {"client": name, "remark": ""} | of_client(row, name)
        for name in client_labels(study)
        for row in together.to_dict("records")
    ]
    return pd.DataFrame(rows)


def _why_none(metric: str, has_clients: bool, has_this_one: bool, is_tested: bool) -> str:
    title, component = METRICS[metric].title, Metric.find(of_one_client(metric))
    if not has_clients:
        return f"No {title} by client: it needs `protocol: pfl`, or test samples with a client."
    if not has_this_one:
        return "Not applicable: these runs have no such client."
    if is_tested and component and component.undefined:
        return f"No {title}: {component.undefined}."
    return f"No {title}: the client was not scored, as it attacks or has no test sample."
