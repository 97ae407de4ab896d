"""All that a component of your own needs. See docs/extending.md."""

from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.own import OwnData
from fedcore.data.formats import Array
from fedcore.data.partitions import Assignment, ByLabel
from fedcore.data.samples import Samples
from fedcore.engine.job import Batch, Fit, Job, Pass, Query, sample_losses
from fedcore.engine.state import Client, Held, Server, Step, Update
from fedcore.errors import NotApplicableError, UserError
from fedcore.lazy import torch
from fedcore.methods import Part, Stage
from fedcore.methods.fedprox import FedProx
from fedcore.models import Model
from fedcore.options import Count, Natural, NonNegative, Positive, Share
from fedcore.randomness import normal_like, stream
from fedcore.spec import Spec
from fedcore.trust import Aggregator, Attack, Context, Sight, Verdict
from fedcore.trust.attack import untrained
from fedcore.trust.averaging import FoolsGold
from fedcore.trust.backdoors import Backdoor, SemanticBackdoor
from fedcore.trust.clipping import Crfl
from fedcore.trust.coordinatewise import Rlr
from fedcore.trust.model_poisoning import MinSum
from fedcore.trust.selection import Dnc

__all__ = [
    "Aggregator",
    "Array",
    "Assignment",
    "Attack",
    "Backdoor",
    "Batch",
    "ByLabel",
    "Client",
    "Context",
    "Count",
    "Crfl",
    "Dnc",
    "Examples",
    "FedProx",
    "Fit",
    "FoolsGold",
    "Held",
    "Job",
    "MinSum",
    "Model",
    "Natural",
    "NonNegative",
    "NotApplicableError",
    "OwnData",
    "Part",
    "Pass",
    "Positive",
    "Query",
    "Rlr",
    "Samples",
    "SemanticBackdoor",
    "Server",
    "Share",
    "Sight",
    "Spec",
    "Stage",
    "Step",
    "Update",
    "UserError",
    "Verdict",
    "normal_like",
    "sample_losses",
    "stream",
    "torch",
    "untrained",
]
