"""Grow a tree level by level."""

from collections.abc import Callable
from dataclasses import dataclass

from gpuboost._backend import to_host
from gpuboost._formulas.fixed_point import PEAK_BITS
from gpuboost._formulas.losses import Loss
from gpuboost._formulas.random import DRAWS
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    Batch,
    Columns,
    Gradients,
    Growth,
    Rules,
    Targets,
    Trees,
    Workspace,
)
from gpuboost._trees.forest import GrownTree

# Up to this many rows, gradients keep full precision. Beyond, they are coarsened to sum faster.
FULL_PRECISION_ROWS = 1 << 14
_COARSE_MEAN_BITS = 19
_CELL_BYTES = 8


@dataclass(frozen=True)
class TreeSettings:
    """The estimator's parameters that shape one tree. A ``max_depth`` of 0 sets no limit."""

    max_depth: int
    learning_rate: float
    reg_alpha: float
    reg_lambda: float
    gamma: float
    min_child_weight: float
    subsample: float
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float

    def rules(self, rows: int, features: int) -> Rules:
        tree_features = max(int(self.colsample_bytree * features), 1)
        level_features = max(int(self.colsample_bylevel * tree_features), 1)
        return Rules(
            learning_rate=float(self.learning_rate),
            reg_alpha=float(self.reg_alpha),
            reg_lambda=float(self.reg_lambda),
            gamma=float(self.gamma),
            min_child_weight=float(self.min_child_weight),
            mean_bits=PEAK_BITS if rows <= FULL_PRECISION_ROWS else _COARSE_MEAN_BITS,
            kept_draws=int(float(self.subsample) * DRAWS),
            features=features,
            tree_features=tree_features,
            level_features=level_features,
            node_features=max(int(self.colsample_bynode * level_features), 1),
        )


class Grower:
    """Grows one tree after another in the same device memory."""

    def __init__(self, kernels: Kernels, columns: Columns, settings: TreeSettings) -> None:
        self._kernels = kernels
        rows = self._rows = columns.rows
        self._max_depth = min(int(settings.max_depth) or rows, rows)
        self._slots = max(
            kernels.histogram_bytes // (columns.features * FEATURE_CELLS * _CELL_BYTES), 1
        )
        self.work = self._allocate(columns, settings.rules(rows, columns.features))

    def grow(self, loss: Loss, targets: Targets) -> None:
        """Leave a tree in ``work.tree`` that takes a Newton step on the loss."""
        kernels, work = self._kernels, self.work
        kernels.measure_gradients(work, loss, targets)
        kernels.round_gradients(work, loss, targets)
        kernels.fill_root(work)
        for depth in range(self._max_depth):
            batches = self._batches(depth)
            if not batches:
                break
            for batch in batches:
                kernels.build_histograms(work, batch)
                kernels.find_splits(work, batch)
            kernels.add_children(work, depth)
            if depth + 1 < self._max_depth:
                kernels.partition(work, depth)

    def repeatable(self, steps: Callable[[], None]) -> Callable[[], None]:
        """Prepare steps that call `grow` for replay, unless they must read from the device."""
        return self._kernels.repeatable(steps) if self._surely_fits(self._max_depth - 1) else steps

    def set_key(self, key: int) -> None:
        """Choose the random key of the next tree."""
        self.work.gradients.key[...] = key

    def fetch(self) -> GrownTree:
        """Copy the last tree to the host."""
        nodes = int(to_host(self.work.tree.roots)[1])
        return GrownTree(*(to_host(table[:, :nodes]).copy() for table in self._tables))

    def _surely_fits(self, depth: int) -> bool:
        return depth < self._slots.bit_length()

    def _batches(self, depth: int) -> list[Batch]:
        """Take the level whole while every leaf can keep its histogram, and in pieces after."""
        if self._surely_fits(depth):
            return [Batch(depth, 0, self._most_leaves(depth), subtract=min(depth, 1))]
        first, stop = to_host(self.work.growth.level_starts[depth : depth + 2]).tolist()
        width, leaves = stop - first, (stop + 1) // 2
        if width > 0 and leaves <= self._slots:
            return [Batch(depth, 0, width, subtract=1)]
        return [Batch(depth, at, self._slots, subtract=0) for at in range(0, width, self._slots)]

    def _most_leaves(self, depth: int) -> int:
        return min(1 << min(depth, self._rows.bit_length()), self._rows)

    def _allocate(self, columns: Columns, rules: Rules) -> Workspace:
        backend = self._kernels.backend
        int32, int64, float64 = backend.xp.int32, backend.xp.int64, backend.xp.float64
        rows = columns.rows
        nodes = 2 * self._most_leaves(self._max_depth)
        slots = min(self._slots, self._most_leaves(self._max_depth - 1))
        # What `fetch` copies lies in two tables, to make two transfers of it.
        integers, floats = backend.zeros((4, nodes), int32), backend.zeros((3, nodes), float64)
        self._tables = (integers, floats)
        splits = backend.xp.unstack(integers)
        value, gain, cover = backend.xp.unstack(floats)
        tree = Trees._make([backend.zeros(2, int32), *splits, value, 1])
        gradients = Gradients(
            key=backend.zeros(1, int64),
            pairs=backend.empty(rows, int64),
            peaks=backend.zeros(2, int32),
            totals=backend.zeros(3, int64),
            scales=backend.zeros(2, float64),
            rows=rows,
        )
        growth = Growth(
            level_starts=backend.zeros(self._max_depth + 2, int32),
            row_order=backend.empty(2 * rows, int32),
            **{name: backend.zeros(nodes, int32) for name in ("start", "stop", "slot")},
            **{
                name: backend.zeros(nodes, int64)
                for name in ("gradient", "hessian", "left_gradient", "left_hessian")
            },
            gain=gain,
            cover=cover,
            histograms=backend.empty(slots * columns.features * FEATURE_CELLS, int64),
            feature_gains=backend.empty(slots * columns.features, float64),
        )
        return Workspace(columns, self._kernels.interleave(columns), rules, gradients, tree, growth)
