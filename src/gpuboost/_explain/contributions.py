"""Exact Shapley values of a sum of trees."""

from functools import cache

import numpy as np

from gpuboost._backend import Array
from gpuboost._data.binning import bin_matrix
from gpuboost._kernels import shapley
from gpuboost._kernels.compiled import pieces
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import upload
from gpuboost._trees.forest import Forest, first_margins

_STACK_CELLS = 1 << 25
_NEWTON_STEPS = 6


def contributions(kernels: Kernels, forest: Forest, X: Array, base_margin: Array | None) -> Array:
    """Return float64 [output, column, row], where the bias follows the last column."""
    backend, outputs, width = kernels.backend, len(forest.intercept), X.shape[1] + 1
    xp, (expected, depth) = backend.xp, forest.expected_sums
    runs, parts = forest.uploaded(backend), []
    # The integrand's degree is below the number of different features on a path.
    points, weights = _quadrature(
        pieces(min(max(depth, 1), max(edges.features for _, edges, _ in runs)), 2)
    )
    for rows in forest.chunks(kernels, X):
        out = backend.zeros((outputs, width, rows.shape[0]), xp.float64)
        walks = _walks(
            kernels, rows.shape[0], depth + 1, len(points), xp.reshape(out, (-1,)), width
        )
        for first_tree, edges, trees in runs:
            cover = forest.cover[forest.roots[first_tree] :]
            place = (first_tree * trees.width % outputs, outputs)
            columns = bin_matrix(kernels, rows, edges)
            model = shapley.Model(
                columns, trees, edges.sources, cover, *place, points, weights, len(points)
            )
            cost = rows.shape[0] * len(cover) * len(points) // walks.workers
            kernels.for_each(
                shapley.explain_rows, upload(backend, model), walks, walks.workers, cost
            )
        parts.append(xp.reshape(walks.out, out.shape))
    result = parts[0] if len(parts) == 1 else xp.concat(parts, axis=2)
    start = first_margins(backend, forest.intercept, X.shape[0], base_margin)
    result[:, -1, :] = start + backend.asarray(expected)[:, None]
    return result


def _walks(
    kernels: Kernels, rows: int, levels: int, points: int, out: Array, width: int
) -> shapley.Walks:
    backend, slots = kernels.backend, levels * (2 * points + 1)
    most_rows = max(_STACK_CELLS // slots, 1)
    lanes = min(kernels.lanes, rows, most_rows)
    workers = min(kernels.workers, pieces(rows, lanes), most_rows // lanes)
    # Workers of one lane are threads of a GPU, which read fastest side by side.
    steps = (1, workers) if lanes == 1 else (slots * lanes, lanes)
    xp, stacks = backend.xp, workers * levels
    shares, cells = (
        backend.zeros(size, xp.float64) + 1.0 for size in (stacks, workers * slots * lanes)
    )
    facts = backend.zeros(stacks * shapley.LEVEL_FACTS, xp.int64)
    return shapley.Walks(workers, lanes, levels, facts, shares, cells, *steps, out, width)


@cache
def _quadrature(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Gauss-Legendre points and weights on [0, 1]. NumPy's depend on LAPACK's last bits."""
    guesses = np.cos(np.pi * (np.arange(count) + 0.75) / (count + 0.5))
    x = np.round(guesses * 2.0**24) / 2.0**24
    for _ in range(_NEWTON_STEPS):
        lower, value = np.ones(count), x
        for degree in range(2, count + 1):
            lower, value = value, ((2 * degree - 1) * x * value - (degree - 1) * lower) / degree
        slope = count * (x * value - lower) / (x * x - 1.0)
        x = x - value / slope
    return (1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope)
