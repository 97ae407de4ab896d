"""All that a component of your own needs. See docs/extending.md."""

from typing import TYPE_CHECKING

from fedcore.data.datasets import Cifar10, Dataset, Split
from fedcore.data.datasets.digits import Digits
from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.objects import Pacs
from fedcore.data.datasets.own import OwnData
from fedcore.data.formats import Array
from fedcore.data.partitions import Assignment, ByLabel
from fedcore.data.samples import Samples
from fedcore.engine.job import Batch, Fit, Job, Outputs, Pass, Query, Tether, sample_losses
from fedcore.engine.state import Client, Held, Server, Step, Update, Vectors
from fedcore.errors import NotApplicableError, UserError
from fedcore.evaluation.stopping import Evaluations
from fedcore.lazy import torch
from fedcore.methods import Part, Stage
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
from fedcore.methods.part import Ensemble, Reweighting, RoundChoice
from fedcore.methods.pfedme import PFedMe
from fedcore.methods.predictions import Prediction
from fedcore.methods.prototypes import FedProto, Prototypical, prototype_loss
from fedcore.methods.scaffold import Scaffold
from fedcore.models import Model
from fedcore.models.built_in import Gin
from fedcore.options import Count, Natural, NonNegative, Positive, ProperShare, Share
from fedcore.randomness import normal_like, stream
from fedcore.spec import Spec
from fedcore.trust import Aggregator, Attack, Context, Sight, Verdict
from fedcore.trust.attack import untrained
from fedcore.trust.averaging import FoolsGold
from fedcore.trust.backdoors import Backdoor, SemanticBackdoor
from fedcore.trust.clipping import Crfl
from fedcore.trust.coordinatewise import Rlr
from fedcore.trust.model_poisoning import MinSum
from fedcore.trust.proxy import FlTrust
from fedcore.trust.selection import Dnc

if TYPE_CHECKING:  # for annotations only, as importing it would import torch
    from fedcore.models.networks import Classifier as Classifier

__all__ = [
    "Aggregator",
    "Array",
    "Assignment",
    "Attack",
    "Backdoor",
    "Batch",
    "ByLabel",
    "Cifar10",
    "Client",
    "Context",
    "Count",
    "Crfl",
    "Dataset",
    "Digits",
    "Ditto",
    "Dnc",
    "Ensemble",
    "Evaluations",
    "Examples",
    "FedBn",
    "FedNova",
    "FedNtd",
    "FedOpt",
    "FedProto",
    "FedProx",
    "FedRs",
    "Fit",
    "FlTrust",
    "FoolsGold",
    "Gin",
    "GlobalTrain",
    "Held",
    "Job",
    "MinSum",
    "Model",
    "Moon",
    "Natural",
    "NonNegative",
    "NotApplicableError",
    "Outputs",
    "OwnData",
    "PFedMe",
    "Pacs",
    "Part",
    "Pass",
    "Positive",
    "Prediction",
    "ProperShare",
    "Prototypical",
    "Query",
    "Reweighting",
    "Rlr",
    "RoundChoice",
    "Samples",
    "Scaffold",
    "SemanticBackdoor",
    "Server",
    "Share",
    "Sight",
    "Spec",
    "Split",
    "Stage",
    "Step",
    "Tether",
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
