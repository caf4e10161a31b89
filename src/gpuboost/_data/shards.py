"""The place of some rows among those of all the workers of a fit."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

Shared = TypeVar("Shared")


class Peers:
    """The workers of a fit, which all make the same calls in the same order. This one is alone."""

    rank, count = 0, 1

    def combine(self, value: Shared, operation: Callable[[Shared, Shared], Any]) -> Shared:
        """Return the workers' values, reduced by an operation whose order does not matter."""
        return value


ALONE = Peers()


class Shard(NamedTuple):
    peers: Peers
    ids: np.ndarray  # int64 [row], ascending: its place among all rows
    all_rows: int
