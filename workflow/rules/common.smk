import re
import shlex
import sys
from pathlib import Path

import fedcore
from fedcore.pipeline import paths
from fedcore.pipeline.plan import Plan

ROOT = Path(workflow.basedir)
REPORTING = "--report-after-run" not in sys.argv and any(
    argument.split("=")[0] in ("--report", "--reporter") for argument in sys.argv
)
PLAN = Plan.or_exit(config, ROOT / "config", whole=workflow.is_main_process)
if workflow.is_main_process and not REPORTING:
    PLAN.write()

PYTHON = shlex.quote(sys.executable)
FEDCORE = f"{PYTHON} -m fedcore"
DATA = f"--data-dir {shlex.quote(str(PLAN.store.data_dir))}" if PLAN.store.data_dir else ""
ENGINE = shlex.quote(PLAN.engine)
PACKAGE = Path(fedcore.__file__).parent
# Inputs of the tables and figures, so that an edit to their code redraws them.
REPORT_CODE = [
    *sorted((PACKAGE / "report").glob("*.py")),
    PACKAGE / "evaluation" / "metrics.py",
]
SUMMARY = ["results/results.csv", "results/report/summary.html"] if PLAN.studies else []


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    study=one_of(PLAN.studies),
    ledger=one_of(PLAN.ledgers),
    figure=one_of(PLAN.figures),
    run=r"[\w-]+",
    search=r"[\w-]+",
    batch=r"\w+",


def built(files):
    """`--report` shows whatever exists; any other call asks for everything."""
    return [file for file in files if not REPORTING or Path(file).exists()]


def whole(rule_name, **names):
    """A job's outputs. A report can show all of them or none."""
    files = expand(getattr(rules, rule_name).output, **names)
    return files if built(files) == files else []


def tables_and_figures():
    tables = (whole("table", study=name) for name in PLAN.studies)
    figures = (whole("figure", figure=name) for name in PLAN.figures)
    return [file for files in (*tables, *figures) for file in files]


def targets():
    ledgers = [file for name in PLAN.ledgers for file in whole("ledger", ledger=name)]
    return [*tables_and_figures(), *ledgers, *built(SUMMARY)]


def results_for(study):
    return (PLAN.built_inputs if REPORTING else PLAN.study_inputs)(study)


def caption_of(pattern):
    """The caption that was written with the output, as reStructuredText."""

    def read(wildcards):
        path = paths.caption(pattern.format(**wildcards))
        text = path.read_text(encoding="utf-8") if REPORTING and path.exists() else ""
        return re.sub(r"([\\*`_|])", r"\\\1", text)

    return read


def growing(first):
    """A resource that doubles with each retry."""
    return lambda wildcards, attempt: first * 2 ** (attempt - 1)


TRAINING_RESOURCES = {
    "mem_mb": growing(PLAN.preset.mem_mb),
    "runtime": growing(PLAN.preset.runtime),
    "gpu": PLAN.settings.gpus or None,
    "slurm_account": PLAN.settings.slurm_account,
    "slurm_partition": PLAN.settings.slurm_partition,
}
TRAINING_RESOURCES = {key: value for key, value in TRAINING_RESOURCES.items() if value is not None}
