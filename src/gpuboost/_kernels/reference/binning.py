"""From floats to bins."""

from gpuboost._backend import Array, backend_of, to_float64
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.records import BLOCK_FEATURES, Columns, Edges


def gather_columns(X: Array, rows: Array, features: Array) -> Array:
    xp = backend_of(X).xp
    return to_float64(xp.take(xp.take(X, features, axis=1), rows, axis=0).T)


def bin_columns(X: Array, edges: Edges) -> Columns:
    xp = backend_of(X).xp
    columns = []
    for feature in range(edges.features):
        values = to_float64(X[:, int(edges.sources[feature])])
        bins = xp.searchsorted(edges.values[feature * BINS : (feature + 1) * BINS], values)
        columns.append(xp.astype(xp.where(xp.isnan(values), MISSING_BIN, bins), xp.uint8))
    return Columns.dense(xp.concat(columns), edges, X.shape[0], X.shape[0])


def interleave(columns: Columns) -> Array:
    backend = backend_of(columns.bins)
    xp = backend.xp
    padding = backend.zeros((-columns.features % BLOCK_FEATURES, columns.rows), xp.uint8)
    padded = xp.concat([columns.matrix(), padding])
    blocks = xp.reshape(padded, (-1, BLOCK_FEATURES, columns.rows))
    return xp.reshape(blocks.mT, (-1,))
