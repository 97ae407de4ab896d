"""All that a component of your own needs. See docs/extending.md."""

from typing import TYPE_CHECKING

from fedcore.aggregators.averaging import FoolsGold
from fedcore.aggregators.clipping import Crfl
from fedcore.aggregators.coordinatewise import Rlr
from fedcore.aggregators.proxy import FlTrust
from fedcore.aggregators.selection import Dnc
from fedcore.attacks.backdoors import Backdoor, SemanticBackdoor
from fedcore.attacks.model_poisoning import MinSum
from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.core.attack import Attack, Bait, Sight, Tampered, untrained
from fedcore.core.compression import Compression
from fedcore.core.dataset import Dataset, Split
from fedcore.core.evaluator import Evaluations, Evaluator
from fedcore.core.job import Fit, Job, Pass, Query, Tether
from fedcore.core.local_step import LocalStep, StepRule
from fedcore.core.losses import Batch, JointLoss, MeanLoss, Outputs, sample_losses
from fedcore.core.mixture import Prediction
from fedcore.core.model import Footprint, Model
from fedcore.core.part import Ensemble, Part, Reweighting, RoundChoice, Stage
from fedcore.core.partition import Assignment
from fedcore.core.privacy import Privacy
from fedcore.core.problems import Checker, EditedTrace, Problem, ReasoningDataset, TraceStep
from fedcore.core.protocol import Protocol
from fedcore.core.samples import Samples
from fedcore.core.settings import Sampler, Schedule
from fedcore.core.spec import Spec
from fedcore.core.state import Client, Federation, Held, Round, Server, State, Step, Update, Vectors
from fedcore.core.task import Metric, Predictions, Task
from fedcore.data.datasets.digits import Digits
from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.objects import Pacs
from fedcore.data.datasets.own import OwnData
from fedcore.data.datasets.own_problems import OwnProblems
from fedcore.data.datasets.single import Cifar10
from fedcore.data.partitions.labels import ByLabel
from fedcore.evaluation.per_client import PerClientEvaluator
from fedcore.evaluation.shared_test import SharedTestEvaluator
from fedcore.methods.baselines import GlobalTrain
from fedcore.methods.calibration import FedRs
from fedcore.methods.ditto import Ditto
from fedcore.methods.fairness import onto_simplex
from fedcore.methods.fedbn import FedBn
from fedcore.methods.fednova import FedNova, gradient_mass
from fedcore.methods.fedntd import FedNtd
from fedcore.methods.fedopt import FedOpt
from fedcore.methods.fedprox import FedProx
from fedcore.methods.finetuning import tuned
from fedcore.methods.kd3a import ballots, source_scores
from fedcore.methods.moon import Moon
from fedcore.methods.pfedme import PFedMe
from fedcore.methods.prototypes import FedProto, Prototypical, prototype_loss
from fedcore.methods.scaffold import Scaffold
from fedcore.models.built_in import Gin
from fedcore.runs.protocols.atr import Atr
from fedcore.runs.protocols.pfl import Pfl
from fedcore.tasks.classification import Classification
from fedcore.tasks.regression import Regression
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.lazy import torch
from fedcore.util.options import Count, Natural, NonNegative, Positive, ProperShare, Share
from fedcore.util.randomness import normal_like, stream

if TYPE_CHECKING:  # for annotations only, as importing it would import torch
    from fedcore.core.network import Classifier as Classifier

__all__ = [
    "Aggregator",
    "Array",
    "Assignment",
    "Atr",
    "Attack",
    "Backdoor",
    "Bait",
    "Batch",
    "ByLabel",
    "Checker",
    "Cifar10",
    "Classification",
    "Client",
    "Compression",
    "Context",
    "Count",
    "Crfl",
    "Dataset",
    "Digits",
    "Ditto",
    "Dnc",
    "EditedTrace",
    "Ensemble",
    "Evaluations",
    "Evaluator",
    "Examples",
    "FedBn",
    "FedNova",
    "FedNtd",
    "FedOpt",
    "FedProto",
    "FedProx",
    "FedRs",
    "Federation",
    "Fit",
    "FlTrust",
    "FoolsGold",
    "Footprint",
    "Gin",
    "GlobalTrain",
    "Held",
    "Job",
    "JointLoss",
    "LocalStep",
    "MeanLoss",
    "Metric",
    "MinSum",
    "Model",
    "Moon",
    "Natural",
    "NonNegative",
    "NotApplicableError",
    "Outputs",
    "OwnData",
    "OwnProblems",
    "PFedMe",
    "Pacs",
    "Part",
    "Pass",
    "PerClientEvaluator",
    "Pfl",
    "Positive",
    "Prediction",
    "Predictions",
    "Privacy",
    "Problem",
    "ProperShare",
    "Protocol",
    "Prototypical",
    "Query",
    "ReasoningDataset",
    "Regression",
    "Reweighting",
    "Rlr",
    "Round",
    "RoundChoice",
    "Sampler",
    "Samples",
    "Scaffold",
    "Schedule",
    "SemanticBackdoor",
    "Server",
    "Share",
    "SharedTestEvaluator",
    "Sight",
    "Spec",
    "Split",
    "Stage",
    "State",
    "Step",
    "StepRule",
    "Tampered",
    "Task",
    "Tether",
    "TraceStep",
    "Update",
    "UserError",
    "Vectors",
    "Verdict",
    "ballots",
    "gradient_mass",
    "normal_like",
    "onto_simplex",
    "prototype_loss",
    "sample_losses",
    "source_scores",
    "stream",
    "torch",
    "tuned",
    "untrained",
]
