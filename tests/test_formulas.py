"""Formulas and exact sums against libraries, finite differences and counting."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special
import scipy.stats

from gpuboost._data.sums import exact_sum
from gpuboost._formulas import elementary, losses
from gpuboost._formulas.random import DRAWS, draw, feature_is_sampled, row_is_sampled, shuffle

RANDOM = np.random.default_rng(0)
WIDE = np.concatenate([RANDOM.uniform(-690, 690, 5000), RANDOM.normal(size=5000), [0.0]])


def test_exp_and_log_match_numpy():
    np.testing.assert_allclose(elementary.exp(WIDE), np.exp(WIDE), rtol=1e-14)
    positive = np.exp(WIDE)
    np.testing.assert_allclose(elementary.log(positive), np.log(positive), rtol=1e-14)


def test_sigmoid_and_softplus_match_scipy_and_saturate():
    x = np.append(WIDE, [1e300, -1e300])
    np.testing.assert_allclose(elementary.sigmoid(x), scipy.special.expit(x), 1e-14, 1e-300)
    np.testing.assert_allclose(elementary.softplus(x), np.logaddexp(0, x), 1e-14, 1e-15)


def test_floor_log2_is_exact_around_powers_of_two():
    powers = np.ldexp(1.0, np.arange(-1021, 1024))
    x = np.concatenate([powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf)])
    np.testing.assert_array_equal(elementary.floor_log2(x), np.frexp(x)[1] - 1)


@pytest.mark.parametrize(
    ("loss", "value"),
    [
        (losses.SQUARED_ERROR, lambda margin, y: (margin - y) ** 2 / 2),
        (losses.LOGISTIC, lambda margin, y: np.logaddexp(0, margin) - y * margin),
    ],
)
def test_derivatives_match_finite_differences(loss, value):
    margin, y, step = np.linspace(-6, 6, 200), np.arange(200) % 2.0, 1e-4
    below, at, above = (value(margin + shift, y) for shift in (-step, 0, step))
    np.testing.assert_allclose(
        loss.gradient(margin, y, 0.0), (above - below) / (2 * step), atol=1e-8
    )
    np.testing.assert_allclose(
        loss.hessian(margin, y, 0.0), (above - 2 * at + below) / step**2, atol=1e-5
    )
    np.testing.assert_allclose(loss.response(loss.link(np.array([0.01, 0.7]))), [0.01, 0.7])


@pytest.mark.parametrize("count", [1, 2, 7, 64, 1001])
def test_shuffle_is_a_permutation(count):
    for key in range(20):
        assert sorted(shuffle(key, np.arange(count), count)) == list(range(count))


def test_pairs_of_features_are_shuffled_uniformly():
    keys = draw(1, np.arange(60_000))
    pairs = shuffle(keys, 0, 6) * 6 + shuffle(keys, 1, 6)
    counts = np.bincount(pairs)
    assert np.count_nonzero(counts) == 30
    # Twelve rounds leave a slight pull toward the start, which sampling can bear.
    np.testing.assert_allclose(counts[counts > 0], 2000, rtol=0.1)


def test_feature_samples_are_nested_and_of_exact_size():
    def sample(depth, node, *counts):
        names = ("features", "tree_features", "level_features", "node_features")
        rules = SimpleNamespace(**dict(zip(names, (40, *counts), strict=True)))
        return frozenset(np.flatnonzero(feature_is_sampled(9, depth, node, np.arange(40), rules)))

    tree, level = sample(0, 0, 20, 20, 20), sample(2, 3, 20, 10, 10)
    nodes = {sample(2, node, 20, 10, 4) for node in range(200)}
    assert tree == sample(3, 9, 20, 20, 20)
    assert level == sample(2, 6, 20, 10, 10) != sample(3, 7, 20, 10, 10)
    assert (len(tree), len(level), {len(node) for node in nodes}) == (20, 10, {4})
    # 200 draws from the 210 possible sets give 129 different ones on average.
    assert 115 < len(nodes) < 145
    assert all(node < level < tree for node in nodes)


def test_row_samples_are_independent_between_trees():
    first, second = (row_is_sampled(key, np.arange(200_000), DRAWS // 4) for key in (0, 1))
    counts = np.bincount(first * 2 + second)
    assert scipy.stats.chisquare(counts, np.array([9, 3, 3, 1]) * 12_500).pvalue > 0.001


@pytest.mark.parametrize("scale", [0, 1e-200, 1, 1e200])
def test_exact_sum_is_accurate_in_any_order(scale):
    values = WIDE * scale
    assert exact_sum(values) == exact_sum(np.sort(values))
    assert exact_sum(values) == pytest.approx(math.fsum(values), rel=1e-14, abs=0)
