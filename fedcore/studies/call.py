"""What one call of Snakemake asks for, beyond the config."""

import os
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class Call:
    """The options on Snakemake's command line that change which jobs are planned."""

    executing: bool = False  # not for a dry run, a report or a listing, which write nothing
    dry_run: bool = False
    cluster: bool = False
    cores: int = 1
    deleting: bool = False  # `--delete-all-output`
    forces_all: bool = False
    forced: frozenset[Path] = frozenset()  # rules and files
    # The profile's `default-resources`, such as a site's account and partition.
    defaults: dict[str, str] = field(default_factory=dict)
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @classmethod
    def of(cls, workflow: Any, deleting: bool) -> Self:
        """Read the options from Snakemake's `workflow`, once it is building its graph of jobs."""
        graph = workflow.dag_settings
        forced = [*graph.forcerun, *(graph.targets if graph.forcetargets else ())]
        # A dry run hides its executor. One for a cluster limits the nodes, and asks for threads.
        limits = workflow.resource_settings
        for_cluster = workflow.dryrun and limits.nodes and workflow.execution_settings.use_threads
        defaults = limits.default_resources or {}
        return cls(
            executing=workflow.executor_plugin is not None and not workflow.dryrun,
            dry_run=workflow.dryrun,
            cluster=not workflow.local_exec or bool(for_cluster),
            cores=limits.cores or 1,
            deleting=deleting,
            forces_all=graph.forceall or deleting,
            forced=frozenset(Path(os.path.relpath(name)) for name in forced),
            defaults={name: str(each.raw).strip("'\"") for name, each in defaults.items()},
        )

    def forces(self, *rules_and_files: str | Path) -> bool:
        return self.forces_all or not self.forced.isdisjoint(map(Path, rules_and_files))
