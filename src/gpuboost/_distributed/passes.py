"""What a worker does with one raw chunk. Only small results and bins outlast these calls."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import (
    Array,
    Backend,
    backend_of,
    choose_backend,
    config_context,
    is_sparse,
    to_host,
)
from gpuboost._data.binning import bin_matrix
from gpuboost._data.dataset import Dataset, rows_with_weight
from gpuboost._data.features import take_rows
from gpuboost._data.samples import rows_with_other_values
from gpuboost._data.schema import Schema
from gpuboost._data.shards import ALONE, Shard
from gpuboost._data.tables import open_table
from gpuboost._data.targets import check_labels, check_weight, find_classes
from gpuboost._kernels import open_kernels
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Edges


class Job(NamedTuple):
    """An ordinary estimator, as far as it is fitted, and the client's settings."""

    model: Any
    config: Mapping[str, str]

    @contextmanager
    def kernels(self, data: Any, threads: int = 1) -> Iterator[Kernels]:
        with config_context(**self.config):
            backend: Backend = choose_backend(self.model.backend, data)
            with open_kernels(backend, threads) as kernels:
                yield kernels


class Summary(NamedTuple):
    rows: int  # that have weight
    schema: Schema | None
    classes: np.ndarray | None


class Place(NamedTuple):
    """Where a chunk's rows that have weight lie among all of them."""

    first: int
    rows: int
    suffix: str  # is empty for training rows


class Piece(NamedTuple):
    """What a fit keeps of a chunk."""

    first: int
    targets: Array
    weight: Array | None
    columns: Sequence[
        Array
    ]  # codes [row] of scored levels, or bins [feature, row] for each `Edges`

    @property
    def checksum(self) -> int:
        return zlib.crc32(to_host(self.targets).tobytes())


def summarise(job: Job, suffix: str, learns: bool, X: Any, y: Any, weight: Any) -> Summary:
    if is_sparse(X):
        raise ValueError(f"X{suffix} has sparse chunks, which cannot be trained on Dask.")
    rows = X.shape[0]
    for name, values in (("y", y), ("sample_weight", weight)):
        if values is not None and values.shape[0] != rows:
            raise ValueError(
                f"A chunk of {name}{suffix} has {values.shape[0]} rows, and that of X {rows}."
            )
    if rows == 0:
        return Summary(0, None, None)
    with backend_of(X).activated():
        classes = schema = None
        if learns and hasattr(job.model, "predict_proba"):
            classes = find_classes(check_labels(y, "y", rows))
        weight = check_weight(weight, f"sample_weight{suffix}", rows, may_be_zero=True)
        kept = rows if weight is None else int(backend_of(weight).xp.count_nonzero(weight))
        if learns and kept > 0:
            schema = Schema.learn(open_table(X, "X"), job.model.categorical_features, weight)[0]
    return Summary(kept, schema, classes)


def _encoded(job: Job, kernels: Kernels, place: Place, X: Any, y: Any, weight: Any) -> Dataset:
    table, model = open_table(X, f"X{place.suffix}"), job.model
    features = model._schema.encode(table, type(model).__name__)
    answers = model._answers(table, y, weight, place.suffix, training=False)
    data = rows_with_weight(kernels.backend, features, *answers)
    if data.X.shape[0] != place.rows:
        raise ValueError(CHANGED)
    return data._replace(shard=Shard(ALONE, place.first + np.arange(place.rows), place.rows))


CHANGED = "The data changed between two computations of its chunks. Call persist() on it first."


def _rows_at(data: Dataset, ids: np.ndarray) -> np.ndarray:
    return to_host(take_rows(data.X, backend_of(data.X).asarray(ids - data.ids[0])))


def take_sample(
    job: Job, place: Place, scored: Sequence[int], wanted: Sequence[np.ndarray], *chunk: Any
) -> tuple[Piece, tuple[int, list[np.ndarray]]]:
    """Return what stays here, and then its checksum and the rows for each list of wanted ids."""
    with job.kernels(chunk[0]) as kernels:
        data = _encoded(job, kernels, place, *chunk)
        codes = [kernels.backend.xp.asarray(data.X[:, column], copy=True) for column in scored]
        piece = Piece(place.first, data.targets, data.weight, codes)
        return piece, (piece.checksum, [_rows_at(data, ids) for ids in wanted])


def find_rare_rows(
    job: Job,
    place: Place,
    scores: Mapping[int, np.ndarray],
    few: np.ndarray,
    levels: np.ndarray,
    sample: np.ndarray,
    *chunk: Any,
) -> np.ndarray:
    """Return the rows outside the sample that have values which it missed."""
    with job.kernels(chunk[0]) as kernels:
        data = job.model._schema.for_training(_encoded(job, kernels, place, *chunk), scores)
        found = place.first + rows_with_other_values(kernels, data.X, levels, few)
        return _rows_at(data, np.setdiff1d(found, sample))


def bin_chunk(
    job: Job,
    place: Place,
    scores: Mapping[int, np.ndarray],
    all_edges: Sequence[Edges],
    checksum: int | None,
    *chunk: Any,
) -> Piece:
    with job.kernels(chunk[0]) as kernels:
        data, schema = _encoded(job, kernels, place, *chunk), job.model._schema
        X = schema.for_prediction(data.X) if place.suffix else schema.for_training(data, scores).X
        bins = [bin_matrix(kernels, X, edges).matrix() for edges in all_edges]
        piece = Piece(place.first, data.targets, data.weight, bins)
        if checksum not in (None, piece.checksum):
            raise ValueError(CHANGED)
        return piece
