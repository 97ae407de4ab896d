"""Networks from plugins: frozen weights, altered layers, and modules that only give logits."""

import pickle

import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.plugin import Model, Part, Stage
from fedcore.simulation.finished import final_models
from tests.helpers import personal, played, small, start

HEAD_WEIGHTS = 16 * 10 + 10


def define_model(name, freeze=lambda network: None):
    def build(self, shape, classes):
        body = [nn.Flatten(), nn.Linear(64, 16), nn.BatchNorm1d(16), nn.ReLU()]
        network = nn.Sequential(*body, nn.Linear(16, classes))
        freeze(network)
        return network

    type("Own", (Model,), {"name": name, "build": build})
    return name


def frozen_body():
    return define_model("frozen-body", lambda network: network[:-1].requires_grad_(False))


def test_a_model_with_a_frozen_body_trains_sends_and_stores_only_its_head(tmp_path):
    spec = personal(model=frozen_body())
    first = start(spec).server.federation.trainer.network.body.state_dict()
    result = fedcore.run(spec, tmp_path)

    # Four clients take part in each of three rounds, and a weight has four bytes.
    assert result.metrics["upload-bytes"] == 4 * 3 * HEAD_WEIGHTS * 4
    assert result.metrics["download-bytes"] == result.metrics["upload-bytes"]
    assert result.metrics["parameters"] == HEAD_WEIGHTS
    (stored,) = final_models(tmp_path)
    assert (len(stored["weights"]), len(stored["statistics"])) == (HEAD_WEIGHTS, 0)
    last = fedcore.load_model(tmp_path).state_dict()
    assert [name for name in first if not first[name].equal(last[name])] == ["4.weight", "4.bias"]


def test_training_leaves_the_one_copy_of_the_frozen_layers_alone():
    state = start(small(model=frozen_body(), train={"weight_decay": 0.1}))
    body = state.server.federation.trainer.network.body[:-1]
    before = {name: tensor.clone() for name, tensor in body.state_dict().items()}
    assert not played(state).server.weights.equal(state.server.weights)
    assert all(tensor.equal(before[name]) for name, tensor in body.state_dict().items())


def test_a_model_with_nothing_to_train_is_refused():
    model = define_model("ice", lambda network: network.requires_grad_(False))
    with pytest.raises(UserError, match="all of its weights are frozen"):
        fedcore.run(small(model=model))


class Doubled(nn.Linear):
    def forward(self, inputs):
        return 2 * super().forward(inputs)


def with_new_head(network):
    network.head = Doubled(network.head.in_features, network.head.out_features)


def with_new_layer(network):
    network.body[1] = Doubled(network.body[1].in_features, network.body[1].out_features)


def with_hook(network):
    network.head.register_forward_hook(lambda layer, inputs, output: 2 * output)


def with_frozen_bias(network):
    network.head.bias.requires_grad_(False)


@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (with_new_head, "cannot run the head Doubled"),
        (with_new_layer, "cannot run the layer Doubled"),
        (with_hook, "has a hook"),
        (with_frozen_bias, "cannot leave weights frozen"),
    ],
)
def test_a_fast_back_end_refuses_a_network_that_it_would_run_wrongly(alter, reason):
    class Alter(Part):
        name = "alter"

        def adapt(self, network, spec):
            alter(network)
            return network

    spec = small(model="mlp", method="alter")
    server = start(spec).server
    trainer, test = server.federation.trainer, server.federation.test
    _, expected = trainer.network(test.source.take(torch.from_numpy(test.rows)))
    torch.testing.assert_close(trainer.predict([server.query(test)])[0], expected)
    for backend in ("cohort", "fused"):
        with pytest.raises(UserError, match=reason):
            start(spec, path=backend)


@pytest.mark.parametrize(("kept", "count"), [("head", HEAD_WEIGHTS), ("body", 65 * 16 + 2 * 16)])
def test_a_part_can_keep_a_wrapped_models_head_or_body_private(kept, count):
    class Keep(Part):
        name, stage, personal = "keep", Stage.PRIVATE, True

        def private(self, network):
            return [getattr(network, kept)]

    state = start(personal(model=define_model("own"), method="keep"))
    private = state.server.federation.private.weights
    moved = played(state).server.weights != state.server.weights
    assert len(private) == count and not moved[private].any() and moved.any()


def test_a_loaded_model_has_no_hook_and_can_be_pickled(tmp_path):
    fedcore.run(small(model=define_model("own"), train={"rounds": 1}), tmp_path)
    model, images = fedcore.load_model(tmp_path), torch.rand(3, 1, 8, 8)
    assert not any(layer._forward_pre_hooks or layer._forward_hooks for layer in model.modules())
    assert pickle.loads(pickle.dumps(model))(images).equal(model(images))
