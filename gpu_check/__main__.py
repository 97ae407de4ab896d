"""Checks fedcore on this machine's GPU, or on a pretend one, and writes a report."""

import argparse
import sys
import time
from pathlib import Path

from gpu_check.bundle import missing_packages_supplied


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gpu_check", description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.txt"))
    parser.add_argument(
        "--only", nargs="+", default=[], help="run the checks whose names hold one of these words"
    )
    given, began = parser.parse_args(), time.monotonic()
    with missing_packages_supplied():
        from gpu_check.report import run_checks

        passed = run_checks(given.report, given.only, began)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
