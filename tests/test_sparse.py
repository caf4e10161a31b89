"""A sparse matrix gives the model of its dense form, without ever taking that form."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge

import gpuboost as gb
from gpuboost._backend import to_host
from gpuboost._data.samples import SAMPLE_ROWS
from tests.datasets import sparse_features, target_for
from tests.estimators import EVERY, fit, name_of, output
from tests.platforms import assert_same_bits, assert_same_model

X = sparse_features(900, 14)
Y = target_for(X)
WEIGHT = np.random.default_rng(0).choice([0, 0.5, 3], len(X))
tree = gb.DecisionTreeRegressor()


@pytest.mark.parametrize("model", EVERY, ids=name_of)
@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
def test_absent_entries_are_zeros(model, weight):
    dense, sparse = (fit(model, held, Y, weight) for held in (X, sp.csr_array(X)))
    assert_same_model(sparse, dense)
    assert_same_bits(output(dense, sp.csr_array(X)), output(sparse, X))
    assert_same_bits(output(dense, sp.csr_array(X[:1])), output(sparse, X[:1]))


@pytest.mark.parametrize(
    "model",
    [
        gb.GBDTRegressor(n_estimators=2, max_depth=4, subsample=0.8, colsample_bynode=0.7),
        gb.DecisionTreeClassifier(max_depth=3, min_samples_leaf=3, max_features=4),
        gb.ExtraTreesRegressor(2, max_depth=2, max_features=3),
        gb.DecisionStumpRegressor(),
    ],
    ids=name_of,
)
def test_fits_give_the_same_bits(platform, monkeypatch, model):
    expected = fit(model, X, Y)
    with platform() as backend:
        # A sparse matrix is on the host, so the backend has to be asked for.
        monkeypatch.setattr("gpuboost._estimators.base.choose_backend", lambda *_: backend)
        model = fit(model, sp.csr_array(X), Y)
        predicted = to_host(output(model, sp.csr_array(X)))
    assert_same_model(model, expected)
    assert_same_bits(predicted, output(expected, X))


def test_levels_in_batches_give_the_same_bits(platform, monkeypatch):
    model = gb.GBDTRegressor(n_estimators=1, max_depth=4)
    expected = fit(model, X, Y)
    monkeypatch.setattr("gpuboost._trees.newton._CELL_BYTES", 10**7)
    with platform():
        assert_same_model(fit(model, sp.csr_array(X), Y), expected)


@pytest.mark.parametrize("model", [gb.GBDTRegressor(n_estimators=3), tree], ids=name_of)
def test_sampled_bin_edges_agree_too(model):
    X = sparse_features(2 * SAMPLE_ROWS, 12, seed=1)
    X[:, 3], X[:, 4] = 0, 1
    X[::30_001, 3], X[5::30_001, 4] = 1, 0
    y = target_for(X) + 100 * X[:, 3] + 200 * X[:, 4]
    sparse = fit(model, sp.csr_array(X), y)
    assert_same_model(sparse, fit(model, X, y))
    assert {3, 4} <= set(sparse.forest_.feature)


@pytest.mark.parametrize(
    "convert",
    [sp.csc_matrix, sp.csr_matrix, sp.coo_array, sp.lil_array, sp.dok_array, sp.bsr_array],
)
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_every_format_and_dtype(convert, dtype):
    dense = np.nan_to_num(X[:200] * 3, posinf=9, neginf=-9).astype(dtype)
    assert_same_model(fit(tree, convert(dense), Y[:200]), fit(tree, dense, Y[:200]))


def test_duplicates_add_up_and_the_callers_matrix_is_left_alone():
    held = sp.csr_array(([1.0, 0, 2, 5, 4], [1, 0, 1, 1, 0], [0, 3, 3, 5]), (3, 2))
    model = fit(tree, held, [1, 2, 3])
    assert (held.data.tolist(), held.indices.tolist()) == ([1, 0, 2, 5, 4], [1, 0, 1, 1, 0])
    assert_same_model(model, fit(tree, np.array([[0, 3], [0, 0], [4, 5]]), [1, 2, 3]))


@pytest.mark.parametrize("model", EVERY[1::2], ids=name_of)
def test_a_matrix_without_entries_gives_a_constant(model):
    empty = sp.csr_array((50, 3))
    assert np.ptp(fit(model, empty, Y[:50]).predict(empty)) == 0


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_array])
def test_corrupt_indices_are_an_error(convert):
    held = convert(X)
    held.indices[5] = 10**6
    with pytest.raises(ValueError, match="indices must be"):
        fit(tree, held, Y)


def test_other_estimators_get_the_sparse_matrix():
    clean = np.nan_to_num(X, posinf=3, neginf=-3)
    model = gb.BaggingRegressor(Ridge(tol=1e-10), 3, max_features=0.7)
    sparse = fit(model, sp.csr_array(clean), Y).predict(sp.csr_array(clean))
    np.testing.assert_allclose(sparse, fit(model, clean, Y).predict(clean), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        gb.GBDTRegressor(n_estimators=2),
        gb.RandomForestRegressor(2, max_depth=4),
        gb.DecisionStumpRegressor(),
    ],
    ids=name_of,
)
def test_memory_stays_below_a_byte_for_each_cell(model):
    held = sp.random_array((200_000, 2000), density=1e-4, format="csr", rng=0)
    y = held @ np.ones(2000)
    fit(model, held[:999], y[:999]).predict(held[:999])
    tracemalloc.start()
    fit(model, held, y).predict(held)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * np.prod(held.shape)
