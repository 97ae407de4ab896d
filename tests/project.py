"""A copy of the workflow in a scratch folder, with small studies."""

import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from fedcore.studies.project import create_project
from fedcore.util.files import to_json, write_text

ROOT = Path(__file__).parents[1]
TINY = {"train": {"rounds": 2, "epochs": 1}}


class Project:
    def __init__(self, folder, studies=None):
        """With `studies`, those replace the shipped ones."""
        self.folder = folder
        create_project(folder)
        if studies is not None:
            for path in folder.glob("config/studies/*"):
                path.unlink()
            for name, study in studies.items():
                self.write(f"config/studies/{name}.yaml", study)

    def write(self, name, content):
        (self.folder / name).write_text(yaml.safe_dump(content, sort_keys=False))

    def read(self, name):
        return (self.folder / name).read_text()

    def snakemake(self, *arguments, status=0, prefix=(), **options):
        line = [*prefix, sys.executable, "-m", "snakemake", *arguments]
        done = subprocess.run(line, cwd=self.folder, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def fedcore(self, *arguments, status=0):
        line = [sys.executable, "-m", "fedcore", *arguments]
        done = subprocess.run(line, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def results(self):
        """When each run's result was written."""
        paths = self.folder.glob("results/runs/*/result.json")
        return {path.parent.name: path.stat().st_mtime_ns for path in paths}


def study(methods=("fedavg", "fedprox"), **changes):
    return {
        "title": "Small",
        "base": {"dataset": "optdigits", **TINY},
        "grid": {"method": list(methods), "seed": [0]},
        "table": {"rows": ["method"]},
    } | changes


def pdflatex(path):
    """Compile a file, and return the PDF's text."""
    line = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", path.name]
    done = subprocess.run(line, cwd=path.parent, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    assert "too large" not in done.stdout, done.stdout
    line = ["pdftotext", "-layout", path.with_suffix(".pdf"), "-"]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


HAS_LATEX = bool(shutil.which("pdflatex") and shutil.which("pdftotext"))


def written_manifest(plan, study):
    """The file that the workflow would hand to the step that collects this study."""
    path = Path("manifests", f"{study}.json")
    write_text(path, to_json(plan.manifest(study)))
    return path
