"""Dask's arrays and data frames as lists of lazy chunks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np


class Chunk(NamedTuple):
    X: Any
    y: Any
    weight: Any


def _is_frame(data: Any) -> bool:
    return hasattr(data, "divisions")


def _blocks(data: Any) -> list[Any]:
    if not _is_frame(data) and data.ndim == 2:
        data = data.rechunk({1: -1}) if data.numblocks[1] > 1 else data
    return list(data.to_delayed() if _is_frame(data) else data.to_delayed().ravel())


def _layout(data: Any) -> tuple[Any, ...]:
    return tuple(data.divisions) if _is_frame(data) else tuple(map(str, data.chunks[0]))


def _lengths(data: Any) -> tuple[int, ...]:
    if _is_frame(data) or np.isnan(data.shape[0]):
        return dask.compute(*(block.shape[0] for block in _blocks(data)))
    return data.chunks[0]


def chunks_of(X: Any, y: Any, weight: Any, suffix: str) -> list[Chunk]:
    """Cut ``y`` and ``weight`` where ``X`` is cut. Rows are matched by their position."""
    if not dask.is_dask_collection(X) or not (_is_frame(X) or isinstance(X, da.Array)):
        raise TypeError(f"X{suffix} must be a Dask array or data frame, got {type(X).__name__}.")
    if y is None:
        raise ValueError(f"This estimator requires y to be passed, but y{suffix} is None.")
    columns = [_blocks(X)]
    for name, values in (("y", y), ("sample_weight", weight)):
        if values is None:
            columns.append([None] * len(columns[0]))
            continue
        values = values if dask.is_dask_collection(values) else da.asanyarray(values)
        if _layout(values) != _layout(X):
            own, wanted = _lengths(values), _lengths(X)
            if sum(own) != sum(wanted):
                raise ValueError(
                    f"{name}{suffix} has {sum(own)} rows, and X{suffix} {sum(wanted)}."
                )
            if own != wanted:
                values = values.to_dask_array(lengths=own) if _is_frame(values) else values
                values = (
                    values.copy().compute_chunk_sizes() if np.isnan(values.shape[0]) else values
                )
                values = values.rechunk({0: wanted})
        columns.append(_blocks(values))
    return [Chunk(*parts) for parts in zip(*columns, strict=True)]


def _predict_block(predict: Callable[[Any], Any], X: Any, empty: Any) -> Any:
    return predict(X) if X.shape[0] > 0 else empty


def map_rows(predict: Callable[[Any], Any], X: Any, columns: tuple[int, ...], dtype: Any) -> Any:
    """Return a lazy array with a chunk of predictions for each chunk of ``X``."""
    like = np.empty(0) if _is_frame(X) or np.dtype(dtype).kind not in "biuf" else X._meta
    empty = np.empty_like(like, dtype, shape=(0, *columns))
    blocks, shared = _blocks(X), dask.delayed(predict, traverse=False)
    lengths = [np.nan] * len(blocks) if _is_frame(X) else X.chunks[0]
    parts = [
        da.from_delayed(
            dask.delayed(_predict_block)(shared, block, empty), (rows, *columns), meta=empty
        )
        for block, rows in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(parts)
