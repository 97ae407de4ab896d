"""What holds for every rule, on seeded random updates."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedcore import aggregate
from fedcore.core.aggregator import Aggregator
from tests.aggregators.test_aggregators import noise

RULES = [*sorted(set(Aggregator.registered()) - {"fltrust", "sageflow"}), "nnm-median", "nnm-krum"]
ROBUST = ["median", "trimmed-mean", "krum", "multi-krum", "bulyan", "dnc", "nnm-median", "nnm-krum"]
WITHOUT_BOUND_OR_NOISE = {
    "norm-clipping": {"bound": 100},
    "weak-dp": {"bound": 100, "sigma": 0},
    "flame": {"noise": 0},
}
seeds = st.integers(0, 2**31)


@pytest.mark.parametrize("rule", RULES)
@given(seed=seeds, n=st.integers(7, 14))
def test_client_order_is_irrelevant(rule, seed, n):
    # Bulyan's last picks and mixed updates can tie, which the lowest id settles.
    f = 3 if rule == "bulyan" else 1
    n += 10 * (rule == "bulyan")
    updates, weights = noise(n, 30, seed).double(), noise(1, n, seed + 1)[0].abs() + 0.1
    order = noise(1, n, seed + 2)[0].argsort()
    shuffled = aggregate(rule, updates[order], weights[order], f=f)
    torch.testing.assert_close(shuffled, aggregate(rule, updates, weights, f=f))


@pytest.mark.parametrize("rule", sorted(set(RULES) - {"foolsgold", "crfl"}))
@given(seed=seeds, n=st.integers(7, 14))
def test_identical_updates_return_that_update(rule, seed, n):
    update = noise(1, 20, seed)  # within centred clipping's radius
    options = WITHOUT_BOUND_OR_NOISE.get(rule, {})
    torch.testing.assert_close(aggregate(rule, update.expand(n, -1), f=2, **options), update[0])


@pytest.mark.parametrize("rule", RULES)
@given(seed=seeds, row=st.integers(0, 9), bad=st.sampled_from([torch.nan, torch.inf, -torch.inf]))
def test_a_non_finite_update_counts_for_nothing(rule, seed, row, bad):
    updates = noise(10, 20, seed)
    rest = updates[torch.arange(10) != row]
    updates[row, seed % 20] = bad
    assert torch.equal(aggregate(rule, updates, f=1), aggregate(rule, rest, f=1))
    assert not aggregate(rule, updates * bad, f=1).any()


@pytest.mark.parametrize("rule", RULES)
def test_zero_and_huge_updates_give_a_finite_result_and_stay_unchanged(rule):
    for updates in (torch.zeros(10, 20), 1e30 * noise(10, 20), noise(10, 1)):
        before = updates.clone()
        assert aggregate(rule, updates, f=2).isfinite().all()
        assert torch.equal(updates, before)


@pytest.mark.parametrize(
    ("rule", "options"),
    [*((rule, {}) for rule in ROBUST), ("rfa", {"iterations": 100}), ("centred-clipping", {})],
)
@given(seed=seeds, power=st.integers(3, 15), together=st.booleans())
def test_f_outliers_have_bounded_influence(rule, options, seed, power, together):
    honest, outliers = noise(9, 20, seed), 10.0**power * noise(1 if together else 2, 20, seed + 1)
    updates = torch.cat([honest, outliers.expand(2, -1)])
    if rule == "dnc" and not together:  # it looks along one direction, as colluders make one
        updates[-1] = 2 * updates[-2]
    spread = (honest - honest.mean(0)).norm(dim=1).max()
    assert (aggregate(rule, updates, f=2, **options) - honest.mean(0)).norm() < 1.5 * spread
    assert (aggregate("mean", updates) - honest.mean(0)).norm() > 10 * spread
