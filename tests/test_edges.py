"""Bin edges."""

import numpy as np
import pytest

from gpuboost._backend import HOST
from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import find_edges
from gpuboost._data.samples import SAMPLE_ROWS
from gpuboost._kernels import open_kernels
from tests.datasets import messy_features


def edges_of(X, weight=None, max_bin=256):
    with open_kernels(HOST, None) as kernels:
        edges = find_edges(
            kernels, Dataset(np.reshape(X, (len(X), -1)), None, weight), max_bin, seed=0
        )
    return [row[row < np.inf] for row in edges]


def test_few_values_are_cut_at_midpoints():
    (edges,) = edges_of(np.array([4, 1, 1, np.nan, 2, np.inf, -np.inf, 4]))
    assert edges.tolist() == [-np.inf, 1.5, 3, 4]


@pytest.mark.parametrize("low", [0.0, 1.0, 1e-310, -1.7e308, 1.7e308, 1 + 2**-52])
def test_neighbouring_floats_are_kept_apart(low):
    high = np.nextafter(low, np.inf)
    ((edge,),) = edges_of(np.array([low, high]))
    assert low <= edge < high


@pytest.mark.parametrize("column", [[np.nan] * 3, [5.0] * 3, [0.0, -0.0, np.nan]])
def test_a_constant_column_has_no_edges(column):
    assert edges_of(np.array(column))[0].size == 0


@pytest.mark.parametrize("max_bin", [2, 10, 256])
@pytest.mark.parametrize("rows", [5000, 4 * SAMPLE_ROWS])
def test_bins_hold_equal_shares(max_bin, rows):
    column = np.sort(np.random.default_rng(0).lognormal(size=rows))
    counts = np.bincount(np.searchsorted(edges_of(column, max_bin=max_bin)[0], column))
    assert len(counts) == min(max_bin, 255)
    np.testing.assert_allclose(counts, rows / len(counts), rtol=0.06)


def test_a_common_value_takes_one_bin():
    column = np.concatenate([np.zeros(19_000), np.arange(1, 1001)])
    counts = np.bincount(np.searchsorted(edges_of(column, max_bin=51)[0], column))
    assert counts.tolist() == [19_000] + [20] * 50


def test_rare_values_that_the_sample_misses_get_bins():
    column = np.arange(20 * SAMPLE_ROWS) % 2 * 10.0
    column[[5, 70_000, 300_001]] = [-1, 4, 99]
    assert edges_of(column)[0].tolist() == [-0.5, 2, 7, 54.5]


def test_whole_weights_equal_repeated_rows():
    X = messy_features(2000, 8)
    weight = np.random.default_rng(0).integers(1, 6, len(X))
    repeated = edges_of(np.repeat(X, weight, axis=0))
    for ours, expected in zip(edges_of(X, weight.astype(float)), repeated, strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_a_feature_is_binned_the_same_beside_any_others():
    X = messy_features(3000, 12)
    for column, edges in zip(X.T, edges_of(X, max_bin=32), strict=True):
        np.testing.assert_array_equal(edges_of(column, max_bin=32)[0], edges)
