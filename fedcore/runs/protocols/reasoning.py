"""The reasoning protocol: models write traces for shared test problems after the last round."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedcore.aggregators.clipping import Crfl
from fedcore.aggregators.proxy import ProxyAggregator
from fedcore.core.dataset import Dataset, Prepared
from fedcore.core.evaluator import Evaluator
from fedcore.core.language import LanguageModel
from fedcore.core.method import Method
from fedcore.core.model import Model
from fedcore.core.part import Ensemble, Part, RoundChoice
from fedcore.core.partition import Assignment
from fedcore.core.protocol import Fragment
from fedcore.core.spec import Spec
from fedcore.core.state import Federation
from fedcore.evaluation.reasoning import ReasoningEvaluator
from fedcore.methods.lora import LoraPart
from fedcore.runs.overlay import overlay
from fedcore.runs.protocols.defaults import ProtocolWithDefaults
from fedcore.util.errors import NotApplicableError, UserError


@dataclass(frozen=True)
class Reasoning(ProtocolWithDefaults):
    name, title = "reasoning", "Reasoning"
    defaults_file = Path(__file__).with_suffix(".yaml")
    writes_text = True
    measures = ("self_consistency", "canaries", "validation")

    def completed(self, given: Mapping[str, Any], dataset: Dataset) -> tuple[Fragment, Fragment]:
        merged, options = super().completed(given, dataset)
        model, train = Model.parse(merged["model"]), given.get("train")
        if not isinstance(model, LanguageModel):
            return merged, options
        if any(isinstance(part, LoraPart) for part in Method.parse(merged["method"]).parts):
            model = model.with_adapters()
        defaults = model.train_defaults()
        if isinstance(train, Mapping) and "epochs" in train:
            defaults |= {"steps": None}  # or the usual steps would outrank the user's epochs
        return overlay(merged, {"train": defaults}, given, {"model": model.to_dict()}), options

    def split(self, spec: Spec, data: Prepared) -> Assignment:
        return spec.partition.split(data.train, spec.dataset, spec.partition_seed)

    def evaluator(self, federation: Federation, order: list[int]) -> Evaluator:
        return ReasoningEvaluator(federation)

    def sample_counts(self, spec: Spec, held: int) -> tuple[float, float]:
        # Writing a text costs a few passes, and without `eval_every` one round is scored.
        scored = 3 * spec.dataset.sizes[1]
        return held, scored if spec.train.eval_every else scored / spec.train.rounds

    def check(self, spec: Spec) -> list[str]:
        super().check(spec)
        unused = {"train.unseen": spec.train.unseen, "train.patience": spec.train.patience}
        unused |= {"tune": bool(spec.tune)}
        for option in ("published", "independent"):
            unused[f"partition.{option}"] = getattr(spec.partition, option, False)
        for key, value in unused.items():
            if value:
                raise UserError(f"{key}: the {self.name} protocol does not use this key; remove it")
        for part in spec.method.parts:
            _check_part(part)
        if isinstance(spec.aggregator, ProxyAggregator):
            raise NotApplicableError(
                f"aggregator: {spec.aggregator.name} needs solved problems on the server, which "
                "this protocol does not give it; use another rule"
            )
        if isinstance(spec.aggregator, Crfl):
            return ["CRFL clips and adds noise, but its noisy copies do not vote on texts."]
        return []


def _check_part(part: Part) -> None:
    if part.shapes_features:
        need = "one vector of features for each sample, which a text lacks"
    elif isinstance(part, Ensemble):
        need = "a mixture of several models' outputs, which texts cannot give"
    elif isinstance(part, RoundChoice) or type(part).before_scoring is not Part.before_scoring:
        need = "each client's own test data, and here all share one test set"
    else:
        return
    raise NotApplicableError(f"method: {part.name} needs {need}; use another method")
