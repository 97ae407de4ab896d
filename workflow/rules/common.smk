import functools
import os
import re
import sys
from pathlib import Path

from snakemake.io import IOFile

import fedcore
from fedcore.studies import hooks, origins, paths, slurm
from fedcore.studies.call import Call
from fedcore.studies.history import History
from fedcore.studies.inputs import Inputs
from fedcore.studies.plan import Plan
from fedcore.studies.schedule import (
    Request,
    Schedule,
    data_option,
    described,
    large_datasets,
    large_partitions,
)

ROOT = Path(workflow.basedir)
# Snakemake reads this file again inside each cluster job, which needs no plan.
IN_JOB = not workflow.is_main_process
FLAGS = {argument.split("=")[0] for argument in sys.argv}
REPORTING = bool(FLAGS & {"--report", "--reporter"}) and "--report-after-run" not in FLAGS
DELETING = "--delete-all-output" in FLAGS
hooks.require_own_folder()
PLAN = Plan.or_exit(config, ROOT / "config", whole=not IN_JOB, workflow_format=3)
if PLAN.settings.brief and not FLAGS & {"-n", "--dry-run", "--dryrun"}:
    hooks.keep_brief()

ENVIRONMENT = str(ROOT / "envs/workflow.yaml")
os.environ.update(FEDCORE_PROJECT=str(ROOT))  # for the paths in that file
IN_CONDA = any(way.name == "CONDA" for way in workflow.deployment_settings.deployment_method)
PYTHON = "python" if IN_CONDA else sys.executable
STEP = [PYTHON, "-m", "fedcore", "step"]
DATA = data_option(PLAN)
PACKAGE = Path(fedcore.__file__).parent
# Inputs of the tables and figures, so that an edit to their code redraws them.
REPORT_CODE = [
    *sorted((PACKAGE / "report").glob("*.py")),
    PACKAGE / "evaluation" / "metrics.py",
]
SUMMARY_PAGE = paths.SUMMARY_PAGE
# The summary is of the definitions, so a replay leaves it as it is.
SUMMARISED = PLAN.studies and not PLAN.settings.replay
SUMMARY = ["results/results.csv", SUMMARY_PAGE] if SUMMARISED else []


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


def planned_names(names):
    """A pattern for the names that the plan gives. In a job, Snakemake has chosen the rule."""
    return ".+" if IN_JOB else one_of(names(PLAN))


wildcard_constraints:
    study=one_of(PLAN.studies),
    ledger=one_of(PLAN.ledgers),
    figure=one_of(PLAN.figures),
    run=r"[\w-]+",
    search=r"[\w-]+",
    batch=r"\w+",


@functools.cache
def schedule():
    """It is made when a rule first asks, as Snakemake knows its own options only by then."""
    made = Schedule(PLAN, Call.of(workflow, DELETING))
    if made.machine.gpus and not made.machine.cluster and "gpu" not in workflow.global_resources:
        workflow.register_resource("gpu", made.machine.gpus)
    return made


@functools.cache
def inputs():
    if REPORTING:
        studies = [*PLAN.studies, *PLAN.ledgers]
        return History(studies, PLAN.store, workflow.persistence, as_file)
    made = Inputs(schedule(), workflow.snakemake_tmp_dir, wait_for)
    if schedule().call.executing:
        PLAN.write()
        made.forget_stale_data()
    return made


def as_file(path):
    return IOFile(str(path), rule=rules.train.rule)


def wait_for(download):
    getattr(checkpoints, download.rule).get(**dict(download.wildcards))


def planned(files):
    """The inputs of a rule that may be a cluster job. Such a job is told them by Snakemake."""
    return lambda wildcards: [] if IN_JOB else files(inputs(), *wildcards)


def request(step, wildcards):
    if REPORTING:  # the job is over, and may be of another preset than this call's
        return Request([], 1, 1, 1, 1, {})
    return (Request.load if IN_JOB else schedule().request)(step, *wildcards)


def command_of(step):
    return lambda wildcards: [*STEP, *request(step, wildcards).arguments]


def threads_of(step):
    return lambda wildcards: request(step, wildcards).threads


def resources_of(step):
    def resource(name):
        return lambda wildcards, attempt: request(step, wildcards).resource(name, attempt)

    names = ["mem_mb", "runtime", *sorted(slurm.resource_names(PLAN.settings))]
    if step == "batch":
        names.append("cpus_per_task")
    return {name: resource(name) for name in names}


def dataset_of(wildcards):
    return "" if REPORTING else described(PLAN.datasets[wildcards.dataset])


def when_deleting(*files):
    """Outputs that stay undeclared otherwise, as Snakemake would delete them before a retry."""
    return files if DELETING else ()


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


def outputs_with_origin():
    """The ledger is not among them, as it shows the same under every preset."""
    tables = [f"tables/{name}" for name in PLAN.studies if whole("table", study=name)]
    figures = [f"figures/{name}" for name in PLAN.figures if whole("figure", figure=name)]
    return [*tables, *figures, *built(SUMMARY)]


def unless_reporting(files):
    return lambda wildcards: [] if REPORTING else files(inputs(), *wildcards)


def results_of(wildcards):
    return inputs().results(*wildcards)


def as_rst(text):
    return re.sub(r"([\\*`_|])", r"\\\1", text)


def caption_of(pattern):
    """The caption that was written with the output, as reStructuredText."""

    def read(wildcards):
        path = paths.caption(pattern.format(**wildcards))
        return as_rst(path.read_text(encoding="utf-8")) if REPORTING and path.exists() else ""

    return read


def study_of(wildcards):
    names = dict(wildcards)
    return PLAN.figures[names["figure"]][0] if "figure" in names else next(iter(names.values()))


def shown(path, name, output, caption="caption"):
    """A file for the report, under its study and the preset that made `output`."""

    def category(wildcards):
        return origins.title_of(study_of(wildcards)) if dict(wildcards) else "All studies"

    def labels(wildcards):
        # One label, as Snakemake's page crashes if a second one happens to have two values.
        file = name.format(**wildcards) + Path(path).suffix
        return {"file (preset)": f"{file} ({origins.of(output.format(**wildcards))})"}

    return report(path, caption=f"../report/{caption}.rst", category=category, labels=labels)


def in_ledger(path, name, caption="caption"):
    return shown(path, name, "tables/{ledger}", caption)


def announce_findings():
    """The report's first page reads these from the config."""
    lines = origins.report_lines(outputs_with_origin())
    config["origins"] = list(map(as_rst, lines))
    built = [name for name in PLAN.studies if whole("table", study=name)]
    built += [name for name in PLAN.ledgers if whole("ledger", ledger=name)]
    config["findings"] = [(title, as_rst(text)) for title, text in origins.findings(built)]
    if len(lines) > 1:
        print("warning:", *lines, sep="\n  ", file=sys.stderr)
