"""Grow a tree level by level. Every estimator's trees come from here."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuboost._backend import to_host
from gpuboost._formulas.splits import BY_CATEGORY, SET_BYTES
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.leaf_limit import limit_leaves
from gpuboost._kernels.records import Columns, Growth, Trees
from gpuboost._trees.forest import GrownTree


class Search(Protocol):
    """What a tree is grown for: the part of a level that depends on it."""

    reads_leaves: bool
    """Whether a leaf's value comes from its rows, and not from sums that its parent found."""

    def plan(self, depth: int) -> Hashable | None:
        """Return all that decides which kernels the level launches, or None if it is empty."""

    def find_splits(self, plan: Any) -> None: ...

    def value_children(self) -> None: ...


class Shape(NamedTuple):
    """A tree's limits, where None or 0 sets none, and how many values a leaf holds."""

    max_depth: int | None
    max_leaves: int | None
    best_first: bool = True
    width: int = 1


class Grower:
    """Grows one tree after another in the same device memory.

    ``all_rows`` is given if other workers grow the same trees. Their exchanges cannot be replayed.
    """

    def __init__(self, kernels: Kernels, columns: Columns, shape: Shape, all_rows: int = 0) -> None:
        backend = kernels.backend
        xp, rows, width = backend.xp, all_rows or columns.rows, shape.width
        self._rows, self._is_shared = rows, all_rows > 0
        self.kernels, self.columns = kernels, columns
        max_leaves = min(int(shape.max_leaves or 0), rows + 1)
        self._most_splits = max_leaves - 1 if max_leaves else rows
        self.max_depth = min(int(shape.max_depth or rows), self._most_splits)
        self.nodes = nodes = 2 * self.most_leaves(self.max_depth)
        self._splits = backend.zeros((4, nodes), xp.int32)
        splits, value = xp.unstack(self._splits), backend.empty(nodes * width, xp.float64)
        self._set_bytes = SET_BYTES if xp.any(columns.is_category == 1) else 0
        sets = backend.zeros(nodes * self._set_bytes, xp.uint8)
        self.tree = Trees._make([backend.zeros(2, xp.int32), *splits, value, 1, width, sets])
        self.growth = Growth(
            depth=backend.zeros(1, xp.int32),
            level_starts=backend.zeros(self.max_depth + 2, xp.int32),
            row_order=backend.empty(2 * columns.rows, xp.int32),
            start=backend.zeros(nodes, xp.int32),
            stop=backend.zeros(nodes, xp.int32),
            gain=backend.zeros(nodes, xp.float64),
            cover=backend.zeros(nodes, xp.float64),
            max_leaves=max_leaves,
            best_first=shape.best_first,
            # The splits that are kept, and two new ones below each.
            frontier=backend.zeros(3 * max_leaves + 1, xp.int32),
            least_gains=backend.zeros(2, xp.float64),
        )
        self._recordings: dict[Hashable, Callable[[], None]] = {}

    def grow(self, search: Search) -> None:
        """Grow ``tree`` from a root that the search has planted. A grower serves one search."""
        for depth in range(self.max_depth):
            plan = search.plan(depth)
            if plan is None:
                break
            needs_rows = search.reads_leaves or depth + 1 < self.max_depth
            if self._is_shared:
                search.find_splits(plan)
                self.replay(self._add_children, search, needs_rows)
            else:
                self.replay(self._add_level, search, plan, needs_rows)

    def replay(self, steps: Callable[..., None], *arguments: Any) -> None:
        """Call steps that only launch kernels, from a recording for these arguments."""
        # A key that held the search would tie it and its memory in a cycle.
        key = (steps.__name__, *(x for x in arguments if isinstance(x, int | tuple)))
        if key not in self._recordings:
            self._recordings[key] = self.kernels.repeatable(partial(steps, *arguments))
        self._recordings[key]()

    def repeatable(self, steps: Callable[[], None]) -> Callable[[], None]:
        return steps if self._is_shared else self.kernels.repeatable(steps)

    def _add_level(self, search: Search, plan: Hashable, needs_rows: bool) -> None:
        search.find_splits(plan)
        self._add_children(search, needs_rows)

    def _add_children(self, search: Search, needs_rows: bool) -> None:
        if self.growth.max_leaves > 0:
            self.kernels.for_each(limit_leaves, self.tree, self.growth, 1, self.nodes)
        self.kernels.add_children(self.tree, self.growth)
        if needs_rows:
            self.kernels.partition(self.columns, self.tree, self.growth)
        search.value_children()

    def most_leaves(self, depth: int) -> int:
        """Orphans count, and each level may split all but one of the leaves that are allowed."""
        rows = self._rows
        return min(1 << min(depth, rows.bit_length()), rows, 1 + depth * self._most_splits)

    def level(self, depth: int) -> range:
        """Read the nodes of a level from the device."""
        return range(*to_host(self.growth.level_starts[depth : depth + 2]).tolist())

    def fetch(self) -> GrownTree:
        """Copy the last tree to the host, with any orphans that a limit on its leaves left."""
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
