"""Global-Train as pFL-Bench's code has it (`merge_data` in core/auxiliaries/data_builder.py)."""

from dataclasses import dataclass, replace

import numpy as np

from fedcore.plugin import Client, GlobalTrain, Job, Server


@dataclass(frozen=True)
class PflGlobalTrain(GlobalTrain):
    """The last client's samples are left out of the pool."""

    name, title = "pfl-global-train", "Global-Train"
    replays = "pFL-Bench"

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        pool = super().plan(job, client, server).samples
        others = ~np.isin(pool.rows, server.federation.clients[-1].rows)
        return replace(job, samples=pool.subset(np.flatnonzero(others)))
