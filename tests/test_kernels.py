"""Each kernel against a naive oracle, and step by step against the reference, on every platform."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.special
from sklearn.base import clone

import gpuboost as gb
from gpuboost._backend import HOST, to_host
from gpuboost._data.binning import bin_matrix
from gpuboost._formulas import elementary
from gpuboost._formulas.fixed_point import pack
from gpuboost._formulas.losses import LOGISTIC
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels import thinning
from gpuboost._kernels.cpu import CpuKernels, bundles
from gpuboost._kernels.records import FEATURE_CELLS, Batch, Edges, Targets, Trees, upload
from gpuboost._kernels.reference import ReferenceKernels
from gpuboost._trees.newton import NewtonSearch, NewtonSettings
from tests.datasets import messy_features, target_for
from tests.platforms import assert_same_bits, assert_same_model, reference, threads

REFERENCE = ReferenceKernels(HOST)
SETTINGS = NewtonSettings(4, 0.1, 1.0, 0.05, 2.0, 0.8, 0.9, 0.9, 0.9)
LAYOUTS = {
    "rows": lambda X: X,
    "columns": lambda X: X.T,
    "strided": lambda X: X[::-2, 1::2],
}


def edges_of(X):
    """Edges at values of the data, in every count that a search treats differently."""
    edges = np.full((X.shape[1], BINS), np.inf)
    for feature, column in enumerate(X.T):
        count = [254, 0, 1, 15, 16, 17, 31, 32, 33, 100][feature % 10]
        values = np.sort(
            np.random.default_rng(0).permutation(np.unique(column[column < np.inf]))[:count]
        )
        edges[feature, : len(values)] = values
    return edges


def bin_on(kernels, X, edges, sources=None):
    sources = np.arange(len(edges)) if sources is None else sources
    backend = kernels.backend
    columns = bin_matrix(kernels, X, Edges.of(edges, sources))
    return columns._replace(is_category=backend.zeros(len(edges), backend.xp.int32))


def used_histograms(work):
    """Return [slot, feature, bin, 2], with zeros for the bins that no value can fall in."""
    counts, bins = to_host(work.columns.bin_counts), np.arange(BINS)
    cells = to_host(work.gradients.histograms).reshape(-1, len(counts), FEATURE_CELLS // 2, 2)
    return cells[:, :, :BINS] * ((bins < counts[:, None]) | (bins == MISSING_BIN))[:, :, None]


def host_bins(columns):
    return to_host(columns.bins).reshape(columns.features, -1)[:, : columns.rows]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_binning_and_gathering(kernels, dtype, layout):
    X = messy_features(330, 75, dtype=dtype)
    X[:4, 0] = [1e-44, -1e-44, 0.0, -0.0]
    device_X, X = LAYOUTS[layout](kernels.backend.asarray(X)), LAYOUTS[layout](X)
    sources = np.arange(X.shape[1])[:0:-1] - 1
    # Some edges equal a value, and some lie between two neighbouring float32 values.
    edges = edges_of(X[:, sources])
    edges[::2] = np.where(np.isfinite(edges[::2]), np.nextafter(edges[::2], -np.inf), edges[::2])
    columns = bin_on(kernels, device_X, edges, sources)
    values = X[:, sources].T
    expected = np.where(np.isnan(values), MISSING_BIN, (edges[:, None] < values[..., None]).sum(2))
    np.testing.assert_array_equal(host_bins(columns), expected)

    blocks = to_host(kernels.interleave(columns)).reshape(-1, len(X), 32)
    padded = np.pad(expected.T, [(0, 0), (0, -len(sources) % 32)])
    np.testing.assert_array_equal(np.hstack(blocks), padded)

    rows = np.arange(0, len(X), 2)
    gathered = kernels.gather_columns(device_X, *map(kernels.backend.asarray, (rows, sources)))
    # Not by bits, because a GPU may change the payload of a NaN.
    np.testing.assert_array_equal(to_host(gathered), values[:, rows].astype(float), strict=True)


@pytest.mark.parametrize("name", ["exp", "log", "sigmoid", "softplus", "floor_log2"])
def test_formulas_give_the_same_bits(kernels, name):
    random = np.random.default_rng(0)
    values = random.standard_normal(3001) * 10.0 ** random.integers(-12, 4, 3001)
    values = np.abs(values) if "log" in name else values
    formula = getattr(elementary, name)
    result = kernels.apply(formula, kernels.backend.asarray(values))
    assert_same_bits(to_host(result), formula(values))


def test_compiled_kernels_refuse_a_strided_array():
    with pytest.raises(ValueError, match="contiguous"):
        CpuKernels(1).apply(elementary.exp, np.zeros(8)[::2])


def test_softmax(kernels):
    margins = np.random.default_rng(0).standard_normal((11, 700)) * 30 + 1e4
    result, expected = kernels.backend.asarray(np.empty_like(margins)), np.empty_like(margins)
    kernels.softmax(kernels.backend.asarray(margins), result)
    REFERENCE.softmax(margins, expected)
    assert_same_bits(to_host(result), expected)
    np.testing.assert_allclose(expected, scipy.special.softmax(margins, axis=0), rtol=1e-13)


@pytest.mark.parametrize("mean_bits", [19, 30])
@pytest.mark.parametrize("gradients", ["small", "extreme", "one-signed"])
def test_histograms_are_exact_past_32_bits(kernels, gradients, mean_bits):
    rows, features = 2500, 37
    random = np.random.default_rng(0)
    X = messy_features(rows, features)
    columns = bin_on(kernels, X, edges_of(X))
    work = NewtonSearch(kernels, columns, SETTINGS).work
    work = work._replace(rules=work.rules._replace(mean_bits=mean_bits))
    gradient = {
        "small": random.integers(-(2**21), 2**21, rows),
        "extreme": random.choice([-(2**30), 2**30, 1, -1], rows),
        "one-signed": np.full(rows, -(2**30)),
    }[gradients]
    hessian = np.maximum(np.abs(gradient), 1)
    chosen = random.permutation(rows)[: rows - 99].astype(np.int32)
    work.gradients.pairs[...] = kernels.backend.asarray(pack(gradient, hessian))
    work.growth.row_order[: len(chosen)] = kernels.backend.asarray(chosen)
    work.growth.stop[0] = len(chosen)
    work.growth.level_starts[1] = 1
    kernels.build_histograms(work, Batch(0, 0, 1, 0))
    expected = np.zeros((features, BINS, 2), np.int64)
    for feature, bins in enumerate(host_bins(columns)):
        np.add.at(expected[feature], bins[chosen], np.stack([gradient, hessian], 1)[chosen])
    assert_same_bits(used_histograms(work)[0], expected)


def growth_steps(kernels):
    """Grow a tree, and yield what each kernel wrote."""
    X = messy_features(5000, 9)
    random = np.random.default_rng(0)
    arrays = (random.normal(size=5000), target_for(X, 2).astype(np.uint8), random.random(5000) * 9)
    targets = Targets(*map(kernels.backend.asarray, arrays), True)
    search = NewtonSearch(kernels, bin_on(kernels, X, edges_of(X)), SETTINGS)
    search.set_tree(77, 0.3)
    work = search.work._replace(rules=search.work.rules._replace(mean_bits=19))
    gradients, growth = work.gradients, work.growth

    def rows_by_node(depth):
        first, stop = to_host(growth.level_starts)[depth : depth + 2]
        order = to_host(growth.row_order).reshape(2, -1)[depth & 1]
        ranges = np.stack([to_host(growth.start), to_host(growth.stop)], 1)[first:stop]
        return [ranges, *(np.sort(order[start:end]) for start, end in ranges)]

    kernels.measure_gradients(work, LOGISTIC, targets)
    yield "measure_gradients", [gradients.peaks]
    kernels.round_gradients(work, LOGISTIC, targets)
    yield "round_gradients", [gradients.pairs, gradients.totals]
    kernels.for_all(thinning.drop_by_chance, search.chances(None), gradients, gradients.rows)
    kernels.fill_root(work)
    yield "fill_root", [gradients.pairs, gradients.scales, gradients.gradient, *rows_by_node(0)]
    for depth in range(SETTINGS.max_depth):
        batch = Batch(depth, 0, 1 << depth, min(depth, 1))
        kernels.build_histograms(work, batch)
        first, stop = (to_host(growth.level_starts)[depth : depth + 2] + 1) // 2
        yield "build_histograms", [used_histograms(work)[first:stop]]
        kernels.find_splits(work, batch)
        yield "find_splits", [work.tree.left, gradients.slot]
        kernels.add_children(work.tree, growth)
        yield "add_children", [*work.tree[:5], growth.gain]
        kernels.partition(work.columns, work.tree, growth)
        yield "partition", rows_by_node(depth + 1)
        kernels.value_children(work)
        values = work.tree.value[: int(work.tree.roots[1])]
        yield "value_children", [values, growth.cover, gradients.hessian]
    assert int(work.tree.roots[1]) > 20


def test_growth_agrees_with_the_reference_after_every_kernel(kernels):
    for (name, actual), (_, expected) in zip(
        growth_steps(kernels), growth_steps(REFERENCE), strict=True
    ):
        for ours, theirs in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(to_host(ours), theirs, err_msg=name, strict=True)


def random_tree(random, splits, features):
    left, nodes = [], 1
    while len(left) < nodes:
        is_split = nodes < 2 * splits and (len(left) == nodes - 1 or random.random() < 0.8)
        left.append(nodes if is_split else 0)
        nodes += 2 * is_split
    return [*(random.integers(0, high, nodes) for high in (features, MISSING_BIN, 2)), left]


@pytest.mark.parametrize("rows", [1, 31, 600])
def test_traversal(kernels, rows):
    random = np.random.default_rng(rows)
    X = random.integers(0, 255, (rows, 6)).astype(float)
    X[random.random(X.shape) < 0.2] = np.nan
    shapes = [random_tree(random, splits, 6) for splits in (0, 1, 60, 127, 128, 400, 9)]
    values = [random.normal(size=len(shape[0])) for shape in shapes]
    expected = random.normal(size=(3, rows))
    margins = kernels.backend.asarray(expected.copy())
    for tree, (feature, threshold, missing_left, left) in enumerate(shapes):
        for row, x in enumerate(X):
            node = 0
            while left[node]:
                value = x[feature[node]]
                goes_left = missing_left[node] if np.isnan(value) else value <= threshold[node]
                node = left[node] + (not goes_left)
            expected[(tree + 2) % 3, row] += values[tree][node]
    roots = np.cumsum([0, *map(len, values)])
    integers = [np.asarray(field, np.int32) for field in (roots, *np.hstack(shapes))]
    trees = Trees(*map(kernels.backend.asarray, [*integers, np.hstack(values)]), len(shapes))
    trees = upload(kernels.backend, trees)
    edges = np.tile(np.append(np.arange(254.0), [np.inf] * 2), (6, 1))
    kernels.add_trees(bin_on(kernels, X, edges), trees, margins, 2)
    assert_same_bits(to_host(margins), expected)


@pytest.mark.parametrize("level", [1e-9, 0.25, 0.5, 0.9, 1 - 1e-16])
def test_quantiles_and_sums_by_group(kernels, level):
    random = np.random.default_rng(0)
    groups = random.geometric(0.2, 2000).clip(max=39)
    values, masses = random.normal(size=2000).round(1), random.integers(0, 3, 2000)
    expected = np.zeros(40)
    for group in np.unique(groups[masses > 0]):
        repeated = np.repeat(values, masses * (groups == group))
        # The kernels round the wanted mass to a whole number.
        share = np.rint(level * len(repeated)) / len(repeated)
        ends = np.quantile(
            repeated, np.clip([share - 1e-9, share + 1e-9], 0, 1), method="inverted_cdf"
        )
        expected[group] = ends.mean() + 0.0
    arrays = [kernels.backend.asarray(each) for each in (values, masses, groups)]
    assert_same_bits(kernels.group_quantiles(*arrays, 40, level), expected)
    np.testing.assert_array_equal(
        kernels.group_sums(*arrays[1:], 40), np.bincount(groups, masses, 40)
    )


@pytest.mark.parametrize("seed", range(6))
def test_bundled_features_give_the_same_model(seed):
    """One-hot groups, flags and counts, with missing values and a few continuous columns."""
    random, rows = np.random.default_rng(seed), [2100, 20_000][seed % 2]
    parts = [np.eye(levels)[random.integers(levels, size=rows)] for levels in (3, 40, 7)]
    parts += [random.poisson(mean, (rows, 5)).clip(max=14) for mean in (0.05, 3)]
    X = np.hstack([*parts, messy_features(rows, 3), np.zeros((rows, 1))])
    X[:, 50:55][random.random((rows, 5)) < 0.1] = np.nan
    X = X[:, random.permutation(X.shape[1])] if seed > 1 else X
    y = np.nan_to_num(X).clip(-3, 3) @ random.normal(size=X.shape[1])
    model = gb.GBDTRegressor(n_estimators=2, max_depth=4, min_child_samples=1 + seed // 4 * 9)
    with reference():
        expected = clone(model).fit(X, y)
    with threads(1 + seed), patch.object(bundles, "lanes_of", wraps=bundles.lanes_of) as spy:
        assert_same_model(model.fit(X, y), expected)
    assert spy.call_count == 1


@pytest.mark.parametrize("categories", [None, [0]])
@pytest.mark.parametrize("rows", [40, 17_000])
def test_deep_trees_route_any_number_of_rows_as_the_reference_does(categories, rows):
    X, random = messy_features(20_000, 5), np.random.default_rng(0)
    X[:, 0] = random.integers(9, size=len(X))
    model = gb.RandomForestRegressor(2, categorical_features=categories)
    model.fit(X[-3000:], random.normal(size=3000))
    with reference():
        expected = model.predict(X[:rows])
    np.testing.assert_array_equal(model.predict(X[:rows]), expected)
