"""One view of everything that users pass as ``X``: a shape, names, and columns on request."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from gpuboost._backend import HOST, Array, backend_of, is_sparse, to_float64, to_host
from gpuboost._data.features import EXACT_INTEGERS, check_dense, check_sparse
from gpuboost._data.frames import read_series
from gpuboost._data.limits import MAX_FEATURES, MAX_ROWS, require_at_most
from gpuboost._data.values import Level, Request, Values, as_level, read_values


class Table(Protocol):
    name: str
    shape: tuple[int, ...]
    names: tuple[Level, ...] | None

    def mixed_columns(self) -> Sequence[int]:
        """Return the columns that `matrix` cannot convert by itself."""

    def read(self, column: int, as_category: bool, training: bool) -> Values: ...

    def matrix(self, converted: Mapping[int, np.ndarray], training: bool) -> Array:
        """Return floats [row, column]. It is a copy if any column is ``converted``."""


def subject(table: Table, column: int) -> str:
    return f"Column {column if table.names is None else table.names[column]!r} of {table.name}"


def _stack(columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack(columns).T


class ArrayTable:
    """A dense array on any backend."""

    names: tuple[Level, ...] | None = None

    def __init__(self, X: Array, name: str) -> None:
        self._X, self.name, self.shape = X, name, X.shape
        self._is_numeric = not isinstance(X, np.ndarray) or X.dtype.kind in "biuf"

    def mixed_columns(self) -> Sequence[int]:
        return () if self._is_numeric else range(self.shape[1])

    def read(self, column: int, as_category: bool, training: bool) -> Values:
        request = Request(subject(self, column), as_category, training)
        return read_values(to_host(self._X[:, column]), request)

    def matrix(self, converted: Mapping[int, np.ndarray], training: bool) -> Array:
        if not self._is_numeric:
            return _stack([converted[column] for column in range(self.shape[1])])
        X = check_dense(self._X, self.name, training=training, unchecked=converted)
        if not converted:
            return X
        backend = backend_of(X)
        is_wide = any(values.dtype == np.float64 for values in converted.values())
        X = to_float64(X) if is_wide else backend.xp.asarray(X, copy=True)
        for column, values in converted.items():
            X[:, column] = backend.xp.astype(backend.asarray(values), X.dtype)
        return X


class SparseTable:
    names: tuple[Level, ...] | None = None

    def __init__(self, X: Any, name: str) -> None:
        self._X, self.name, self.shape = X, name, X.shape

    def mixed_columns(self) -> Sequence[int]:
        return ()

    def read(self, column: int, as_category: bool, training: bool) -> Values:
        raise ValueError(
            f"{subject(self, column)} holds categories or times, which a sparse matrix cannot. "
            "Pass a dense array or a table."
        )

    def matrix(self, converted: Mapping[int, np.ndarray], training: bool) -> Array:
        return check_sparse(self._X, self.name, training=training)


class FrameTable:
    """A pandas, polars or Arrow table."""

    def __init__(self, frame: Any, name: str, labels: Sequence[Any] | None = None) -> None:
        self._frame, self.name, self._is_whole = frame, name, labels is None
        self._labels = frame.columns if labels is None else labels
        self.shape: tuple[int, ...] = (len(frame), len(self._labels))
        self.names: tuple[Level, ...] | None = tuple(map(as_level, self._labels))

    @cached_property
    def _pandas_dtypes(self) -> dict[Any, Any]:
        if not self._frame.implementation.is_pandas():
            return {}
        return dict(zip(self._frame.columns, self._frame.to_native().dtypes.tolist(), strict=True))

    def select(self, names: Sequence[Level]) -> "FrameTable":
        """Return these columns, in this order."""
        places = {name: place for place, name in enumerate(self.names or ())}
        if absent := [name for name in names if name not in places]:
            more = f", and {len(absent) - 1} more" if len(absent) > 1 else ""
            raise ValueError(
                f"{self.name} lacks the column {absent[0]!r} of the training data{more}."
            )
        return FrameTable(self._frame, self.name, [self._labels[places[name]] for name in names])

    def mixed_columns(self) -> Sequence[int]:
        """pandas often holds plain floats as one block, which then needs no copy."""
        if self._is_whole and self._pandas_dtypes:
            dtypes = self._pandas_dtypes.values()
            if all(isinstance(x, np.dtype) and x.char in "fd" for x in dtypes):
                return ()
        return range(self.shape[1])

    def read(self, column: int, as_category: bool, training: bool) -> Values:
        request = Request(subject(self, column), as_category, training)
        if self._pandas_dtypes:
            dtype = self._pandas_dtypes[self._labels[column]]
            if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
                # narwhals would take longer than a small prediction.
                return read_values(
                    self._frame.to_native()[self._labels[column]].to_numpy(), request
                )
        return read_series(self._frame.get_column(self._labels[column]), request)

    def matrix(self, converted: Mapping[int, np.ndarray], training: bool) -> Array:
        if len(converted) == self.shape[1]:
            return _stack([converted[column] for column in range(self.shape[1])])
        return ArrayTable(self._frame.to_native().to_numpy(), self.name).matrix(converted, training)


def open_table(X: Any, name: str) -> Table:
    if hasattr(X, "tocsr") and hasattr(X, "get") and not is_sparse(X):
        # One of CuPy's sparse matrices. Entries are sorted into columns on the host.
        X = X.get()
    if hasattr(X, "__arrow_c_array__") and hasattr(X, "column_names"):
        import pyarrow

        X = pyarrow.table(X)
    table: Table
    if is_sparse(X):
        table = SparseTable(X, name)
    elif not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X):
        table = FrameTable(nw.from_native(X, eager_only=True), name)
    else:
        X = _host_array(X, name) if backend_of(X) is HOST else X
        table = ArrayTable(X, name)
    if len(table.shape) != 2 or 0 in table.shape:
        raise ValueError(f"{name} must be 2-D with at least one row and column, got {table.shape}.")
    require_at_most(MAX_ROWS, table.shape[0], name, "rows")
    require_at_most(MAX_FEATURES, table.shape[1], name, "columns")
    if not isinstance(table, FrameTable) and _is_complex(X):
        raise ValueError(f"Complex data not supported in {name}.")
    return table


def _is_complex(X: Any) -> bool:
    if backend_of(X) is HOST:
        return X.dtype.kind == "c"
    return backend_of(X).xp.isdtype(X.dtype, "complex floating")


def _host_array(X: Any, name: str) -> np.ndarray:
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size > 0:
        return X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    if isinstance(X, list | tuple):
        array = np.asarray(X)
        # NumPy makes text of numbers beside text, and floats of integers beside floats.
        is_large = (
            array.dtype.kind == "f" and (abs(array[np.isfinite(array)]) >= EXACT_INTEGERS).any()
        )
        X = np.array(X, object) if is_large or array.dtype.kind in "US" else array
    return check_array(X, dtype=None, ensure_all_finite=False, input_name=name)
