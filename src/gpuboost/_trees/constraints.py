"""Monotone and interaction constraints: read from users' forms, and laid out for kernels."""

import ast
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpuboost._data.schema import Schema
from gpuboost._trees.forest import GrownTree

_WORD_BITS = 64


class Constraints(NamedTuple):
    directions: Mapping[int, int] = {}  # 1 or -1, for each monotone feature
    groups: tuple[tuple[int, ...], ...] = ()  # of features that may share a path

    @classmethod
    def read(cls, monotone: Any, interactions: Any, schema: Schema) -> "Constraints":
        return cls(_directions(monotone, schema), _groups(interactions, schema))

    def direction_table(self, features: int) -> np.ndarray:
        table = np.zeros(features, np.int32)
        table[list(self.directions)] = list(self.directions.values())
        return table

    def group_bits(self, features: int) -> np.ndarray:
        """Return int64 [feature, word]. A feature that is alone in its group needs no bit."""
        shared = [group for group in self.groups if len(group) > 1]
        words = len(shared) // _WORD_BITS + 1 if self.groups else 0
        bits = np.zeros((features, words), np.uint64)
        for number, group in enumerate(shared):
            bits[list(group), number // _WORD_BITS] |= np.uint64(1 << number % _WORD_BITS)
        return bits.view(np.int64)

    def enforce(self, tree: GrownTree, value: np.ndarray, largest: float) -> np.ndarray:
        """Bound leaf values that were set after growing, and give splits their leaves' mean."""
        lefts, cover, steps = tree.left.tolist(), tree.cover.tolist(), value.tolist()
        splits = np.flatnonzero(tree.left).tolist()
        for node in reversed(splits):
            left, right = lefts[node], lefts[node] + 1
            share = cover[left] / (cover[left] + cover[right])
            steps[node] = share * steps[left] + (1.0 - share) * steps[right]
        lowest, highest = [-largest] * len(steps), [largest] * len(steps)
        for node in splits if self.directions else ():
            left, low, high = lefts[node], lowest[node], highest[node]
            lowest[left : left + 2], highest[left : left + 2] = (low, low), (high, high)
            if direction := self.directions.get(tree.feature.item(node), 0):
                # Sides in the wrong order both come to their mean.
                middle = min(max(steps[node], low), high)
                highest[left + (direction < 0)] = lowest[left + (direction > 0)] = middle
        return np.clip(steps, lowest, highest)


NO_CONSTRAINTS = Constraints()


def _parsed(given: Any, name: str) -> Any:
    """xgboost also takes the text of a tuple or a list."""
    try:
        return ast.literal_eval(given) if isinstance(given, str) else given
    except (ValueError, SyntaxError) as error:
        raise ValueError(f"{name} cannot be read from {given!r}.") from error


def _items(given: Any, name: str, wanted: str) -> list[Any]:
    if isinstance(given, str | Mapping) or not np.iterable(given):
        raise ValueError(f"{name} must be {wanted}, and has {given!r}.")
    return list(given)


def _place(column: Any, name: str, schema: Schema) -> int:
    if isinstance(column, Integral) and not isinstance(column, bool):
        if 0 <= int(column) < schema.width:
            return int(column)
    elif isinstance(column, str) and column in (schema.names or ()):
        return (schema.names or ()).index(column)
    raise ValueError(f"{name} has {column!r}, which is no column of X.")


def _directions(given: Any, schema: Schema) -> dict[int, int]:
    name = "monotone_constraints"
    given = _parsed(given, name)
    if given is None:
        return {}
    if isinstance(given, Mapping):
        by_place = {_place(column, name, schema): sign for column, sign in given.items()}
    else:
        signs = [given] if isinstance(given, Integral) else _items(given, name, "a list or a dict")
        by_place = dict(enumerate(signs))
        if len(by_place) != schema.width:
            raise ValueError(f"{name} has {len(by_place)} entries for {schema.width} columns.")
    for place, sign in by_place.items():
        if np.ndim(sign) > 0 or sign not in (-1, 0, 1):
            raise ValueError(f"{name} must hold -1, 0 or 1, and has {sign!r}.")
        if sign != 0 and place in schema.columns and schema.columns[place].levels:
            column = place if schema.names is None else schema.names[place]
            raise ValueError(f"{name} has column {column!r}, whose categories have no order.")
    return {place: int(sign) for place, sign in by_place.items() if sign != 0}


def _groups(given: Any, schema: Schema) -> tuple[tuple[int, ...], ...]:
    name, wanted = "interaction_constraints", "a list of lists of columns"
    groups = () if given is None else _items(_parsed(given, name), name, wanted)
    return tuple(
        tuple(sorted({_place(column, name, schema) for column in _items(group, name, wanted)}))
        for group in groups
    )
