"""Read one column of a pandas, polars or Arrow table."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gpuboost._data.features import EXACT_INTEGERS
from gpuboost._data.values import INSTANT, Request, Values, categories, read_values


def read_series(series: Any, request: Request) -> Values:
    dtype = series.dtype
    if dtype.is_float():
        return read_values(np.asarray(series.to_numpy()), request)
    if dtype.is_nested():
        raise ValueError(f"{request.subject} has type {dtype}. Give each of its parts a column.")
    if dtype in (nw.Categorical, nw.Enum) or (dtype == nw.String and not _is_untyped(series)):
        return categories(*_factorize(series))
    if dtype == nw.Boolean:
        series = series.cast(nw.Float32)
    is_long = dtype in (nw.Int128, nw.UInt128)
    values = np.array(series.to_list(), object) if is_long else np.asarray(series.to_numpy())
    if dtype.is_integer() and values.dtype.kind == "f" and (abs(values) >= EXACT_INTEGERS).any():
        # Nulls made floats of them.
        values = np.array(series.to_list(), object)
    column = read_values(values, request, text_is_category=True)
    has_zone = dtype == nw.Datetime and dtype.time_zone is not None
    return column._replace(kind=INSTANT) if has_zone and not request.as_category else column


def _is_untyped(series: Any) -> bool:
    """narwhals calls a pandas column of objects text if its first items are."""
    return series.implementation.is_pandas_like() and series.to_native().dtype == object


def _factorize(series: Any) -> tuple[np.ndarray, list[Any]]:
    """Return codes, with -1 for null, and their values. narwhals has no such call."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        # Own codes are quicker, unless most of their categories are unused.
        if str(native.dtype) == "category" and len(native.dtype.categories) <= len(native):
            return native.array.codes.astype(np.int64), native.dtype.categories.tolist()
        codes, distinct = native.factorize()
        return codes, distinct.tolist()
    if series.implementation.is_pyarrow():
        encoded = native.dictionary_encode().unify_dictionaries().combine_chunks()
        return encoded.indices.cast("int64").fill_null(
            -1
        ).to_numpy(), encoded.dictionary.to_pylist()
    distinct = native.drop_nulls().unique()
    if len(distinct) == 0:
        return np.full(len(native), -1), []
    if series.dtype == nw.String:
        codes = native.replace_strict(distinct, range(len(distinct)), default=-1)
        return codes.to_numpy(), distinct.to_list()
    # polars may share its numbers among all categorical columns.
    numbers = distinct.to_physical().to_numpy()
    places = np.full(int(numbers.max()) + 2, -1)
    places[numbers] = np.arange(len(numbers))
    return places[native.to_physical().cast(int).fill_null(-1).to_numpy()], distinct.to_list()
