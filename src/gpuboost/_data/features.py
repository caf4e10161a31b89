"""Check a matrix of numbers, dense or sparse, and make it float32 or float64."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from gpuboost._backend import Array, backend_of, is_sparse, to_host
from gpuboost._data.limits import MAX_ENTRIES, require_at_most

EXACT_INTEGERS = 1 << 53


def to_floats(values: Array) -> Array:
    """Return the smaller float type that holds every value of this type. A float is not copied."""
    xp = backend_of(values).xp
    if values.dtype in (xp.float32, xp.float64):
        return values
    is_short = values.dtype in (xp.bool, xp.int8, xp.uint8, xp.int16, xp.uint16)
    return xp.astype(values, xp.float32 if is_short else xp.float64)


def check_dense(X: Array, name: str, *, training: bool, unchecked: Collection[int] = ()) -> Array:
    """Only training refuses values that float64 merges: a model has no threshold between them."""
    if isinstance(X, np.ma.MaskedArray):
        floats = check_dense(X.filled(0), name, training=training, unchecked=unchecked)
        return np.where(np.ma.getmaskarray(X), np.nan, floats)
    floats = to_floats(X)
    if floats is X:
        # Kernels read whole items.
        return X.copy() if isinstance(X, np.ndarray) and not X.flags.aligned else X
    if training and not _is_exact(X, floats):
        for column in range(X.shape[1]):
            if column not in unchecked:
                require_distinct(X[:, column], f"Column {column} of {name}")
    return floats


def check_sparse(X: Any, name: str, *, training: bool) -> scipy.sparse.csr_array:
    """Return sorted rows without duplicates. The caller's matrix is left as it is."""
    require_at_most(MAX_ENTRIES, X.nnz, name, "stored values")
    if X.format in ("csr", "csc", "bsr"):
        # SciPy's conversions trust the indices.
        X = type(X)((X.data, X.indices, X.indptr), X.shape)
        X.check_format(full_check=True)
    X = scipy.sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    floats = to_floats(X.data)
    if training and floats is not X.data and len(floats) > 0 and not _is_exact(X.data, floats):
        for column in np.unique(X.indices[np.abs(floats) >= EXACT_INTEGERS]):
            require_distinct(X.data[X.indices == column], f"Column {column} of {name}")
    return scipy.sparse.csr_array((floats, X.indices, X.indptr), X.shape)


def row_chunks(X: Array, size: int) -> Iterator[tuple[int, Array]]:
    """Yield up to ``size`` rows at a time, and at least one, each with the index of its first."""
    rows, size = X.shape[0], max(size, 1)
    for start in range(0, rows, size):
        yield start, X if size >= rows else X[start : min(start + size, rows), :]


def take_rows(X: Array, rows: Array) -> Array:
    return X[to_host(rows)] if is_sparse(X) else backend_of(X).xp.take(X, rows, axis=0)


def _is_exact(values: Array, floats: Array) -> bool:
    xp = backend_of(values).xp
    if xp.isdtype(values.dtype, "integral"):
        return bool(xp.max(floats) < EXACT_INTEGERS) and bool(xp.min(floats) > -EXACT_INTEGERS)
    return bool(xp.all((floats == values) | xp.isnan(floats)))


def require_distinct(values: Array, subject: str) -> None:
    """Raise if float64 would merge two of a column's values, none of which is missing."""
    xp = backend_of(values).xp
    if values.shape[0] == 0 or _is_exact(values, xp.astype(values, xp.float64)):
        return
    distinct = xp.unique_values(values)
    if xp.unique_values(xp.astype(distinct, xp.float64)).shape != distinct.shape:
        raise ValueError(
            f"{subject} has distinct values that float64 cannot tell apart, as it keeps 53 bits. "
            "Subtract an offset from the column, or convert it to float64 to merge them."
        )
