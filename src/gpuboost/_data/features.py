"""Check a feature matrix and make it float32 or float64."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from gpuboost._backend import HOST, Array, backend_of
from gpuboost._formulas.impurity import MAX_FEATURES

# Row indices are int32, and so are the indices of up to twice as many nodes.
MAX_ROWS = (1 << 30) - 1
_EXACT_INTEGERS = 1 << 53


def check_features(X: Any, name: str, *, training: bool) -> Array:
    """Return ``X`` as a 2-D float array on its own device. A float array is not copied.

    Only training refuses values that float64 cannot tell apart: a model has no threshold
    between them.
    """
    backend = backend_of(X)
    if backend is HOST:
        X = _host_array(X, name, training)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"{name} must be 2-D with at least one row and column, got {X.shape}.")
    if X.shape[0] > MAX_ROWS:
        raise ValueError(f"{name} has {X.shape[0]:,} rows, and the limit is {MAX_ROWS:,}.")
    if X.shape[1] > MAX_FEATURES:
        raise ValueError(f"{name} has {X.shape[1]:,} columns, and the limit is {MAX_FEATURES:,}.")
    xp = backend.xp
    if X.dtype in (xp.float32, xp.float64):
        return X
    if not xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"{name} must hold real numbers, got dtype {X.dtype}.")
    if X.dtype in (xp.bool, xp.int8, xp.uint8, xp.int16, xp.uint16):
        return xp.astype(X, xp.float32)
    floats = xp.astype(X, xp.float64)
    if training and not _is_exact(X, floats):
        for column in range(X.shape[1]):
            _require_distinct(X[:, column], f"Column {column} of {name}")
    return floats


def row_chunks(X: Array, size: int) -> Iterator[tuple[int, Array]]:
    """Yield views of up to ``size`` rows, and at least one, each with the index of its first."""
    rows, size = X.shape[0], max(size, 1)
    for start in range(0, rows, size):
        yield start, X[start : min(start + size, rows), :]


def _host_array(X: Any, name: str, training: bool) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        floats = check_features(X.filled(0), name, training=training)
        return np.where(np.ma.getmaskarray(X), np.nan, floats)
    is_plain = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size > 0
    if is_plain and X.dtype in (np.float32, np.float64):
        return np.asarray(X)
    is_frame = nw.dependencies.is_into_dataframe(X)
    if is_frame:
        _check_columns(nw.from_native(X, eager_only=True), name, training)
    array = check_array(X, dtype="numeric", ensure_all_finite=False, input_name=name)
    if array.dtype == object:
        array = array.astype(np.float64)
    if training and not is_frame and array.dtype == np.float64:
        # Lists and object arrays may have held integers.
        large = np.isfinite(array) & (np.abs(array) >= _EXACT_INTEGERS)
        originals = np.asarray(X, dtype=object) if large.any() else array
        for column in np.flatnonzero(large.any(axis=0)):
            _require_distinct(originals[large[:, column], column], f"Column {column} of {name}")
    return array


def _check_columns(frame: Any, name: str, training: bool) -> None:
    for column, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
            raise ValueError(
                f"Column {column!r} of {name} has type {dtype}. Only numeric and boolean columns "
                "are supported: encode it as numbers or drop it."
            )
        if training and dtype in (nw.Int64, nw.UInt64, nw.Object):
            values = frame.get_column(column).drop_nulls().to_numpy()
            if len(values) > 0 and not _is_exact(values, values.astype(np.float64)):
                _require_distinct(values, f"Column {column!r} of {name}")


def _is_exact(values: Array, floats: Array) -> bool:
    xp = backend_of(values).xp
    if xp.isdtype(values.dtype, "integral"):
        return bool(xp.max(floats) < _EXACT_INTEGERS) and bool(xp.min(floats) > -_EXACT_INTEGERS)
    return bool(xp.all((floats == values) | xp.isnan(floats)))


def _require_distinct(values: Array, subject: str) -> None:
    xp = backend_of(values).xp
    distinct = xp.unique_values(values)
    if xp.unique_values(xp.astype(distinct, xp.float64)).shape != distinct.shape:
        raise ValueError(
            f"{subject} has distinct values that float64 cannot tell apart, as it keeps 53 bits. "
            "Subtract an offset from the column, or convert it to float64 to merge them."
        )
