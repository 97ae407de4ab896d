"""What each compression sends, what it costs, and what a client carries over."""

import numpy as np
import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.core.network import Classifier
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from fedcore.systems.compression import Qsgd, Sign, TopK
from tests.helpers import NORMALISED, Offset, Quadratic, federation, personal, small, start


def test_the_sizes_have_their_worked_values():
    assert [each.message_bytes(92_626) for each in (TopK(), Qsgd(), Sign())] == [
        7416,
        47_037,
        11_583,
    ]
    assert TopK(share=0.07).message_bytes(100) == 8 * 7


def arriving(compression, **given):
    """Return the updates of two rounds of a client whose own is always about (3, -2, 1)."""
    network = Classifier(Offset([0.0] * 3), nn.Identity())
    given |= {"compression": compression, "train": {"lr": 1e-6}}
    first = play_round(
        federation([np.array([[3e6, -2e6, 1e6]])], network, [Quadratic()], **given), True
    )
    return [each.updates[0].delta.tolist() for each in (first, play_round(first.state, True))]


def test_top_k_sends_later_what_it_left_out():
    first, second = arriving({"name": "top-k", "share": 0.1})
    assert first + second == pytest.approx([3, 0, 0, 0, -4, 0], abs=1e-4)
    assert TopK(share=0.5).decoded(torch.tensor([1.0, -1, 1, -1]), (0,)).tolist() == [1, -1, 0, 0]


def test_dp_fedavg_clips_the_decoded_update():
    privacy = {"name": "dp-fedavg", "noise_multiplier": 0}
    first, _ = arriving({"name": "top-k", "share": 0.1}, privacy=privacy)
    assert first == pytest.approx([1, 0, 0])


def test_sign_counts_zero_as_positive():
    assert Sign().decoded(torch.tensor([3.0, -1, 0, 2]), (0,)).tolist() == [1.5, -1.5, 1.5, 1.5]


def test_qsgd_rounds_without_bias_and_leaves_a_zero_bucket():
    update = torch.tensor([3.0, -4] * 20_000 + [0, 0, 7])
    decoded = Qsgd(levels=2, bucket=2).decoded(update, (0,))
    assert decoded[-3:].tolist() == [0, 0, 7]
    pairs = decoded[:-3].view(-1, 2)
    assert set(pairs.flatten().tolist()) == {5, 2.5, -5, -2.5}
    assert (pairs.abs() == 5).double().mean(0).tolist() == pytest.approx([0.2, 0.6], abs=0.01)


@pytest.mark.parametrize("protocol", ["atr", "pfl"])
def test_both_protocols_count_true_bytes_with_dense_statistics_and_downloads(protocol):
    given = small(protocol=protocol, model=NORMALISED, compression="sign")
    result, weights = fedcore.run(given), len(start(given).server.weights)
    messages, statistics = sum(row["accepted"] for row in result.history), 4 * 24
    assert result.metrics["upload-bytes"] == messages * (4 + -(-weights // 8) + statistics)
    assert result.metrics["download-bytes"] == messages * (4 * weights + statistics)


def test_private_layers_are_neither_compressed_nor_counted():
    played = play_round(start(personal(method="fedper", model="mlp", compression="sign")), True)
    assert set(played.uploads.values()) == {4 + 8320 // 8}
    assert all(int(each.delta.count_nonzero()) == 8320 for each in played.updates)


def test_compression_does_not_hide_a_broken_update():
    assert play_round(start(small(attack="nan", compression="top-k"))).broken == {8, 9}


def test_compression_needs_something_to_send():
    with pytest.raises(UserError, match="sends nothing, so qsgd has no meaning"):
        resolve(personal(method="isolated", compression="qsgd"))
