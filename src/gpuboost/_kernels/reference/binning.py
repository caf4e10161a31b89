"""From floats to bins."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.records import BLOCK_FEATURES, Columns, Edges

_FLOAT32_UNIT = 2.0**-149
_FLOAT32_MANTISSA = (1 << 23) - 1


def _widen(values: Array) -> Array:
    backend = backend_of(values)
    xp = backend.xp
    wide = xp.astype(values, xp.float64)
    if backend.name != "cupy" or values.dtype != xp.float32:
        return wide
    # CuPy reads float32 subnormals as zero, and the Array API gives no access to their bits.
    bits = values.view(xp.int32)
    size = (bits & _FLOAT32_MANTISSA) * _FLOAT32_UNIT
    return xp.where(wide == 0.0, xp.where(bits < 0, -size, size), wide)


def gather_columns(X: Array, rows: Array, features: Array) -> Array:
    xp = backend_of(X).xp
    return _widen(xp.take(xp.take(X, features, axis=1), rows, axis=0).T)


def bin_columns(X: Array, edges: Edges) -> Columns:
    xp = backend_of(X).xp
    columns = []
    for feature in range(edges.features):
        values = _widen(X[:, int(edges.sources[feature])])
        bins = xp.searchsorted(edges.values[feature * BINS : (feature + 1) * BINS], values)
        columns.append(xp.astype(xp.where(xp.isnan(values), MISSING_BIN, bins), xp.uint8))
    return Columns(xp.concat(columns), X.shape[0], X.shape[0], edges.features)


def bin_matrix(columns: Columns) -> Array:
    """Return the bins as [feature, row]."""
    xp = backend_of(columns.bins).xp
    return xp.reshape(columns.bins, (columns.features, columns.stride))[:, : columns.rows]


def interleave(columns: Columns) -> Array:
    backend = backend_of(columns.bins)
    xp = backend.xp
    padding = backend.zeros((-columns.features % BLOCK_FEATURES, columns.rows), xp.uint8)
    padded = xp.concat([bin_matrix(columns), padding])
    blocks = xp.reshape(padded, (-1, BLOCK_FEATURES, columns.rows))
    return xp.reshape(blocks.mT, (-1,))
