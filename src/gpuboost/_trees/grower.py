"""Grow a tree level by level. Every estimator's trees come from here."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from gpuboost._backend import to_host
from gpuboost._formulas.splits import BY_CATEGORY, SET_BYTES
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Columns, Growth, Trees
from gpuboost._trees.forest import GrownTree


class Search(Protocol):
    """What a tree is grown for: the part of a level that depends on it."""

    reads_leaves: bool
    """Whether a leaf's value comes from its rows, and not from sums that its parent found."""
    is_level_blind: bool
    """Whether all levels launch the same kernels, so that one recording serves for all."""

    def find_splits(self, depth: int) -> None: ...

    def value_children(self) -> None: ...

    def is_done(self, depth: int) -> bool:
        """Say whether no split is left to find at this depth or below."""


class Grower:
    """Grows one tree after another in the same device memory.

    A ``max_depth`` of None sets no limit, and a leaf holds ``width`` values.
    """

    def __init__(
        self, kernels: Kernels, columns: Columns, max_depth: int | None, width: int = 1
    ) -> None:
        backend = kernels.backend
        xp, rows = backend.xp, columns.rows
        self.kernels, self.columns = kernels, columns
        self.max_depth = min(int(max_depth or rows), rows)
        self.nodes = nodes = 2 * self.most_leaves(self.max_depth)
        self._splits = backend.zeros((4, nodes), xp.int32)
        splits, value = xp.unstack(self._splits), backend.empty(nodes * width, xp.float64)
        self._set_bytes = SET_BYTES if xp.any(columns.is_category == 1) else 0
        sets = backend.zeros(nodes * self._set_bytes, xp.uint8)
        self.tree = Trees._make([backend.zeros(2, xp.int32), *splits, value, 1, width, sets])
        self.growth = Growth(
            depth=backend.zeros(1, xp.int32),
            level_starts=backend.zeros(self.max_depth + 2, xp.int32),
            row_order=backend.empty(2 * rows, xp.int32),
            start=backend.zeros(nodes, xp.int32),
            stop=backend.zeros(nodes, xp.int32),
            gain=backend.zeros(nodes, xp.float64),
            cover=backend.zeros(nodes, xp.float64),
        )
        self._replay: Callable[[], None] | None = None

    def grow(self, search: Search) -> None:
        """Grow ``tree`` from a root that the search has planted. A grower serves one search."""
        if search.is_level_blind and self._replay is None:
            self._replay = self.kernels.repeatable(partial(self._add_level, search, 0))
        for depth in range(self.max_depth):
            if depth > 0 and search.is_done(depth):
                break
            if self._replay is None:
                self._add_level(search, depth)
            else:
                self._replay()

    def _add_level(self, search: Search, depth: int) -> None:
        search.find_splits(depth)
        self.kernels.add_children(self.tree, self.growth)
        if search.reads_leaves or depth + 1 < self.max_depth:
            self.kernels.partition(self.columns, self.tree, self.growth)
        search.value_children()

    def most_leaves(self, depth: int) -> int:
        rows = self.columns.rows
        return min(1 << min(depth, rows.bit_length()), rows)

    def level(self, depth: int) -> range:
        """Read the nodes of a level from the device."""
        return range(*to_host(self.growth.level_starts[depth : depth + 2]).tolist())

    def fetch(self) -> GrownTree:
        """Copy the last tree to the host."""
        xp, nodes = self.kernels.backend.xp, int(to_host(self.tree.roots)[1])
        parts = (self.growth.gain, self.growth.cover)
        floats = [*(part[:nodes] for part in parts), self.tree.value[: nodes * self.tree.width]]
        host = to_host(xp.concat(floats))
        splits = to_host(self._splits[:, :nodes]).copy()
        value = host[2 * nodes :].reshape(nodes, -1)
        sets = np.zeros((nodes, 0), np.uint8)
        if self._set_bytes:
            sets = to_host(self.tree.sets[: nodes * SET_BYTES]).reshape(nodes, SET_BYTES)
            sets = sets * (splits[1] == BY_CATEGORY)[:, None]
        return GrownTree._make([*splits, value, host[:nodes], host[nodes : 2 * nodes], sets])
