"""Published reasoning datasets: word problems in arithmetic, and deductions."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from fedcore.core.data_files import Files
from fedcore.core.problems import MARKER, Problem, ProblemSets, ReasoningDataset
from fedcore.data import formats
from fedcore.data.checkers.calculations import CalculationChecker
from fedcore.data.checkers.proofs import ChoiceChecker, ProofChecker

_GITHUB = "https://raw.githubusercontent.com"
_LOGIC_LM = f"{_GITHUB}/teacherpeterpan/Logic-LLM/d29f1e5e7203e8826cb9c41ba3003e43dc0b9d34/data"
_GSM8K_VALIDATION = 500  # the last rows of its training file


@dataclass(frozen=True)
class Gsm8k(ReasoningDataset):
    """Grade-school word problems, with calculations in their traces (Cobbe et al., 2021)."""

    name, title = "gsm8k", "GSM8K"
    sizes, checker = (6973, 1819), CalculationChecker()
    addresses = (
        f"{_GITHUB}/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/"
        "grade_school_math/data/",
    )
    checksums: ClassVar[dict[str, Any]] = {
        "train.jsonl": "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
        "test.jsonl": "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
    }

    def read_problems(self, files: list[Path]) -> ProblemSets:
        training, test = map(_word_problems, files)
        cut = len(training) - min(_GSM8K_VALIDATION, len(training) // 2)
        return {"train": training[:cut], "validation": training[cut:], "test": test}

    def stratum(self, problem: Problem) -> int:
        return problem.trace.count("<<")


@dataclass(frozen=True)
class Svamp(Gsm8k):
    """A second test set for models that train on GSM8K (Patel et al., NAACL 2021)."""

    name, title = "svamp", "SVAMP"
    sizes = (6973, 1500)
    needs: ClassVar[tuple[Files, ...]] = (Gsm8k(),)
    addresses = (f"{_GITHUB}/arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53/",)
    checksums: ClassVar[dict[str, Any]] = {
        "SVAMP.json": "5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e"
    }

    def read_problems(self, files: list[Path]) -> ProblemSets:
        test = []
        with formats.reading(files[0]):
            for row in json.loads(files[0].read_bytes()):
                question = f"{row['Body'].strip().removesuffix('.')}. {row['Question']}"
                answer = f"{row['Answer']:.15g}"
                test.append(Problem(question, f"<<{row['Equation']}={answer}>>{answer}", answer))
        return {**super().read_problems(files[1:]), "test": test}


@dataclass(frozen=True)
class ProntoQa(ReasoningDataset):
    """Proofs of five steps about invented words (Saparov and He, ICLR 2023), as Logic-LM has them.

    It has one file. Three fifths of its rows train, the next fifth validates and the last tests.
    """

    name, title = "prontoqa", "ProntoQA"
    sizes, checker = (300, 200), ProofChecker()
    addresses = (f"{_LOGIC_LM}/ProntoQA/",)
    checksums: ClassVar[dict[str, Any]] = {
        "dev.json": "2d2e9d0adbef05cd66b51d11516b8fb3d3fb2cbc1664867d1123a000f7b11a5f"
    }

    def read_problems(self, files: list[Path]) -> ProblemSets:
        rows = _deductions(files[0])
        first, second = 3 * len(rows) // 5, 4 * len(rows) // 5
        return {"train": rows[:first], "validation": rows[first:second], "test": rows[second:]}


@dataclass(frozen=True)
class ProofWriter(ReasoningDataset):
    """Whether a statement is true, false or unknown (Tafjord et al., 2021), without its proof."""

    name, title = "proofwriter", "ProofWriter"
    sizes, checker = (3000, 1200), ChoiceChecker()
    addresses = (f"{_LOGIC_LM}/ProofWriter/",)
    checksums: ClassVar[dict[str, Any]] = {
        "train.json": "e1dc43105dbdddb9a73c7cfd026a90ced8d69850dd97aaf7bcabbfcd2f4b9b89",
        "dev.json": "e792b54981065c91d4aecc908be17ce9a730f2327548e6fa36717ef01e472240",
        "test.json": "ecb47ebdada00671e029bcd7a2fb41bfecf2a216f53b075b77816e46d6615698",
    }

    def read_problems(self, files: list[Path]) -> ProblemSets:
        return dict(zip(("train", "validation", "test"), map(_deductions, files), strict=True))


def _word_problems(path: Path) -> list[Problem]:
    problems = []
    with formats.reading(path):
        for row in map(json.loads, filter(bytes.strip, path.read_bytes().splitlines())):
            trace, answer = row["answer"].split(MARKER, 1)
            problems.append(Problem(row["question"], trace.strip(), answer.strip()))
    return problems


def _deductions(path: Path) -> list[Problem]:
    problems = []
    with formats.reading(path):
        for row in json.loads(path.read_bytes()):
            question = "\n".join([row["context"], row["question"], " ".join(row["options"])])
            problems.append(Problem(question, " ".join(row.get("explanation", ())), row["answer"]))
    return problems
