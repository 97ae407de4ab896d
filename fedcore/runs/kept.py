"""Gathers what a run leaves in its checkpoint when it ends. `simulation/finished.py` lists it."""

from typing import Any

from fedcore.core.evaluator import Evaluator
from fedcore.core.network import statistics_of, trainable_parameters
from fedcore.core.state import State
from fedcore.data.datasets.own import OwnData
from fedcore.methods.lora import FedSaLora
from fedcore.runs.continuing import why_not_continued
from fedcore.runs.networks import exported_name
from fedcore.runs.setup import Start
from fedcore.simulation.checkpoint import base_of
from fedcore.simulation.finished import Copies, last_state
from fedcore.simulation.uploads import model_bytes
from fedcore.util.files import to_json


def kept_of(start: Start, state: State, evaluator: Evaluator) -> dict[str, Any]:
    """Return the entries of a finished run's checkpoint, given the state after its last round."""
    spec, copies = state.server.federation.spec, Copies()
    round, reported = evaluator.reported_models(state)
    models = [
        {"model": copies.of({**vectors, **base_of(model)})}
        for vectors, model in zip(reported, state.models, strict=True)
    ]
    kept: dict[str, Any] = {**models[0], "siblings": models[1:]}
    if spec.procedure.writes_text:
        return kept
    kept["description"] = to_json(describe(start) | {"round": round})
    if isinstance(spec.dataset, OwnData):
        kept["facts"] = to_json(spec.dataset.facts._replace(test_bits=""))

    network = start.trainer.network
    flat = {"weights": trainable_parameters(network), "statistics": statistics_of(network)}
    kept["layout"] = {
        vector: {exported_name(network, name): list(each.shape) for name, each in tensors.items()}
        for vector, tensors in flat.items()
    }
    tensors = dict(network.named_parameters()) | dict(network.named_buffers())
    outside = tensors.keys() - {*flat["weights"], *flat["statistics"]}
    kept["frozen"] = copies.of({exported_name(network, name): tensors[name] for name in outside})
    kept["personal"] = {
        start.client_names[start.order[id]]: list(map(copies.of, own))
        for id, own in evaluator.personal_models().items()
    }
    if not why_not_continued(spec) and (last := last_state(state, evaluator.memory, copies)):
        kept["last"] = last
    return kept


def describe(start: Start) -> dict[str, Any]:
    """Say how to feed a run's model, and what its outputs mean."""
    server = start.state.server
    spec = server.federation.spec
    dataset = spec.dataset
    # An adapter whose B stays with the clients changes nothing.
    travels = model_bytes(server) and FedSaLora() not in spec.method.parts
    is_shared = travels or server.federation.pooled or spec.method.concludes
    about: dict[str, Any] = {"task": spec.task.name, "shared": bool(is_shared)}
    if dataset.modality == "images":
        about |= {"shape": spec.input_shape, "mean": dataset.mean, "std": dataset.std}
    if start.encoder:
        about["inputs"] = start.encoder.described()
    if dataset.target_scale:
        mean, deviation = dataset.target_scale
        about["target"] = {"name": dataset.class_names[0], "mean": mean, "deviation": deviation}
    elif dataset.class_names:
        about["classes"] = dataset.class_names
    return about
