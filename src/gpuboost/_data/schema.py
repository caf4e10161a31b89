"""What a model remembers of its columns, so that later tables mean what the first one did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuboost._backend import Array, backend_of, is_sparse, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.level_scores import cross_fitted
from gpuboost._data.limits import MAX_LEVELS, require_at_most
from gpuboost._data.tables import FrameTable, Table, subject
from gpuboost._data.values import CATEGORY, NUMBER, Level, Values
from gpuboost._formulas.splits import LAST_BIN

MAX_SET_LEVELS = LAST_BIN
"""Up to this many levels, a split may choose a set of them. Beyond, it cuts their scores."""
# Past a few levels, sets fit mostly noise unless the levels have this many rows each.
_FEW_LEVELS, _ROWS_PER_LEVEL = 32, 100
_PRECISION_ROWS = 1024
_MERGED_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Column:
    """A column that does not hold plain numbers. A level's code is its place in ``levels``."""

    kind: str
    levels: tuple[Level, ...] = ()
    scores: np.ndarray | None = None  # float32 [level], if there are many

    @cached_property
    def _codes(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def convert(self, values: Values, subject: str) -> np.ndarray:
        """Return floats: NaN for what is missing, and for a level that training did not see."""
        if values.kind == self.kind != CATEGORY:
            return values.data
        if values.is_empty:
            return np.full(len(values.data), np.nan, np.float32)
        is_text = {isinstance(level, str) for level in values.levels}
        are_numbers = all(isinstance(item, Real) for item in values.originals)
        if self.kind == NUMBER and values.kind == CATEGORY and are_numbers:
            return np.array([*values.originals, np.nan], np.float64)[values.data]
        if values.kind != self.kind:
            raise ValueError(f"{subject} is a {values.kind}, and was a {self.kind} in training.")
        was_text = {isinstance(level, str) for level in self.levels[:1] + self.levels[-1:]}
        if was_text and not was_text & is_text:
            raise ValueError(
                f"{subject} has text levels where training had numbers, or the reverse."
            )
        codes = [self._codes.get(level, np.nan) for level in values.levels]
        return np.array([*codes, np.nan], np.float32)[values.data]


_PLAIN = Column(NUMBER)


@dataclass(frozen=True, eq=False)
class Schema:
    width: int
    names: tuple[Level, ...] | None = None
    columns: Mapping[int, Column] = field(default_factory=dict)
    needs_float64: tuple[int, ...] = ()  # the columns of which float32 merges many values

    @classmethod
    def learn(cls, table: Table, marked: Any, weight: Array | None) -> tuple["Schema", Array]:
        """Return the schema of the rows that have weight, and the table as `encode` gives it."""
        categorical = _marked_columns(marked, table)
        columns, converted = {}, {}
        for place in sorted({*table.mixed_columns(), *categorical}):
            values = table.read(place, place in categorical, training=True)
            column = Column(values.kind, _levels(values, weight, subject(table, place)))
            converted[place] = column.convert(values, subject(table, place))
            if values.kind != NUMBER:
                columns[place] = column
        return cls(table.shape[1], table.names, columns), table.matrix(converted, training=True)

    def encode(self, table: Table, owner: str) -> Array:
        """Return floats [row, column], with codes for categories and seconds for times."""
        if isinstance(table, FrameTable) and self.names not in (None, table.names):
            table = table.select(self.names or ())
        if table.shape[1] != self.width:
            raise ValueError(
                f"{table.name} has {table.shape[1]} features, but {owner} is expecting "
                f"{self.width} features as input."
            )
        converted = {}
        for place in sorted({*table.mixed_columns(), *self.columns}):
            column = self.columns.get(place, _PLAIN)
            values = table.read(place, column.kind == CATEGORY, training=False)
            converted[place] = column.convert(values, subject(table, place))
        return table.matrix(converted, training=False)

    @classmethod
    def merged(cls, parts: Sequence["Schema"]) -> "Schema":
        """Return the schema of chunks of one table. `encode` then finds any that disagree."""
        columns = {}
        for place in sorted({place for part in parts for place in part.columns}):
            found = [part.columns[place] for part in parts if place in part.columns]
            levels = {level for column in found for level in column.levels}
            columns[place] = Column(found[0].kind, _in_order(levels, f"Column {place} of X"))
        return replace(parts[0], columns=columns)

    def scored_levels(self, rows: int | None) -> dict[int, int]:
        """Return how many levels each column has that needs scores for these rows, or has them."""
        most = min(max((rows or 0) // _ROWS_PER_LEVEL, _FEW_LEVELS), MAX_SET_LEVELS)
        return {
            place: len(column.levels)
            for place, column in self.columns.items()
            if (column.scores is not None if rows is None else len(column.levels) > most)
        }

    def fitted(self, scores: Mapping[int, np.ndarray], some_rows: Array) -> "Schema":
        """Add columns' `level_scores`, and what the encoded rows at every `spacing` show."""
        scored = {
            at: replace(self.columns[at], scores=table[-1, :-1].copy())
            for at, table in scores.items()
        }
        return replace(
            self, columns={**self.columns, **scored}, needs_float64=_needing_float64(some_rows)
        )

    def for_training(self, data: Dataset, scores: Mapping[int, np.ndarray]) -> Dataset:
        """Score many-levelled columns in place, each row without its own target."""
        for place, table in scores.items():
            _overwrite(data.X, place, cross_fitted(table, data.X[:, place], data.ids))
        return data._replace(level_counts=self.level_counts)

    def for_prediction(self, X: Array) -> Array:
        """Replace the codes of many-levelled columns by their scores, in place."""
        for place, column in self.columns.items():
            if column.scores is not None:
                codes = np.nan_to_num(to_host(X[:, place]), nan=-1).astype(np.int64)
                _overwrite(X, place, np.where(codes < 0, np.nan, column.scores[codes]))
        return X

    def select(self, places: Sequence[int]) -> "Schema":
        names = None if self.names is None else tuple(self.names[place] for place in places)
        columns = {new: self.columns[old] for new, old in enumerate(places) if old in self.columns}
        wide = tuple(new for new, old in enumerate(places) if old in self.needs_float64)
        return Schema(len(places), names, columns, wide)

    @cached_property
    def labels(self) -> tuple[Level, ...]:
        """Return the names, or xgboost's for an array."""
        return self.names or tuple(f"f{place}" for place in range(self.width))

    @property
    def level_counts(self) -> dict[int, int]:
        """Return how many levels each column has that is split by sets."""
        columns = self.columns.items()
        return {
            at: len(column.levels)
            for at, column in columns
            if column.levels and column.scores is None
        }


def _overwrite(X: Array, column: int, values: np.ndarray) -> None:
    backend = backend_of(X)
    X[:, column] = backend.xp.astype(backend.asarray(values), X.dtype)


def _levels(values: Values, weight: Array | None, subject: str) -> tuple[Level, ...]:
    """Sort the levels that occur, so that neither codes nor row order shape the model."""
    if values.kind != CATEGORY:
        return ()
    codes = values.data if weight is None else values.data[to_host(weight) > 0]
    used = np.flatnonzero(np.bincount(codes + 1)[1:])
    return _in_order({values.levels[code] for code in used.tolist()}, subject)


def _in_order(levels: set[Level], subject: str) -> tuple[Level, ...]:
    require_at_most(MAX_LEVELS, len(levels), subject, "levels")
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def _marked_columns(marked: Any, table: Table) -> set[int]:
    """Resolve ``categorical_features``: positions, names, or a flag for each column."""
    items, width = [] if marked is None else list(marked), table.shape[1]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != width:
            raise ValueError(f"categorical_features has {len(items)} flags for {width} columns.")
        return set(np.flatnonzero(items).tolist())
    places = set()
    for item in items:
        if isinstance(item, Integral) and 0 <= int(item) < width:
            places.add(int(item))
        elif isinstance(item, str) and table.names is not None and item in table.names:
            places.add(table.names.index(item))
        else:
            raise ValueError(f"categorical_features has {item!r}, which is no column of X.")
    return places


def spacing(rows: int) -> int:
    """Return the step between the rows by which the precision of columns is judged."""
    return rows // _PRECISION_ROWS + 1


def _needing_float64(some: Array) -> tuple[int, ...]:
    if some.dtype == backend_of(some).xp.float32:
        return ()
    with np.errstate(over="ignore", under="ignore"):
        if is_sparse(some):
            order = np.lexsort((some.data, some.indices))
            values, columns = some.data[order], some.indices[order]
        else:
            values = np.sort(to_host(some).T).ravel()
            columns = np.repeat(np.arange(some.shape[1]), some.shape[0])
        differs = (values[1:] > values[:-1]) & (columns[1:] == columns[:-1])
        short = values.astype(np.float32)
    merged = np.bincount(columns[1:], differs & (short[1:] == short[:-1]), some.shape[1])
    distinct = np.bincount(columns[1:], differs, some.shape[1])
    return tuple(np.flatnonzero(merged > _MERGED_SHARE * distinct).tolist())
