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
