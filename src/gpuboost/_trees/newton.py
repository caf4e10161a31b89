"""The search for a tree that takes a Newton step on a loss."""

from collections.abc import Callable
from dataclasses import dataclass

from gpuboost._data.binning import blocks_of
from gpuboost._formulas.fixed_point import PEAK_BITS
from gpuboost._formulas.losses import Loss
from gpuboost._formulas.random import DRAWS
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    Batch,
    Columns,
    Gradients,
    Rules,
    Targets,
    Workspace,
)
from gpuboost._trees.grower import Grower

# Up to this many rows, gradients keep full precision. Beyond, they are coarsened to sum faster.
FULL_PRECISION_ROWS = 1 << 14
_COARSE_MEAN_BITS = 19
_CELL_BYTES = 8


@dataclass(frozen=True)
class NewtonSettings:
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


class NewtonSearch:
    """Keeps each leaf's histogram while they all fit, so that a sibling's is a difference."""

    reads_leaves = False
    is_level_blind = False

    def __init__(self, kernels: Kernels, columns: Columns, settings: NewtonSettings) -> None:
        self._kernels = kernels
        self.grower = grower = Grower(kernels, columns, settings.max_depth)
        self._stores = kernels.stores_histograms(columns)
        slot_cells = columns.features * (FEATURE_CELLS if self._stores else 1)
        self._slots = max(kernels.histogram_bytes // (slot_cells * _CELL_BYTES), 1)
        rules, blocks = settings.rules(columns.rows, columns.features), blocks_of(kernels, columns)
        self.work = Workspace(columns, blocks, rules, self._allocate(), grower.tree, grower.growth)

    def grow(self, loss: Loss, targets: Targets) -> None:
        """Leave a tree in the grower."""
        self._kernels.measure_gradients(self.work, loss, targets)
        self._kernels.round_gradients(self.work, loss, targets)
        self._kernels.fill_root(self.work)
        self.grower.grow(self)

    def repeatable(self, steps: Callable[[], None]) -> Callable[[], None]:
        """Prepare steps that call `grow` for replay, unless they must read from the device."""
        fits = self._surely_fits(self.grower.max_depth - 1)
        return self._kernels.repeatable(steps) if fits else steps

    def set_key(self, key: int) -> None:
        """Choose the random key of the next tree."""
        self.work.gradients.key[...] = key

    def find_splits(self, depth: int) -> None:
        for batch in self._batches(depth):
            if self._stores:
                self._kernels.build_histograms(self.work, batch)
            self._kernels.find_splits(self.work, batch)

    def value_children(self) -> None:
        self._kernels.value_children(self.work)

    def is_done(self, depth: int) -> bool:
        return not self._surely_fits(depth) and not self.grower.level(depth)

    def _surely_fits(self, depth: int) -> bool:
        return depth < self._slots.bit_length()

    def _batches(self, depth: int) -> list[Batch]:
        """Take the level whole while every leaf can keep its histogram, and in pieces after."""
        if self._surely_fits(depth):
            return [
                Batch(
                    depth, 0, self.grower.most_leaves(depth), subtract=min(depth, 1) * self._stores
                )
            ]
        level = self.grower.level(depth)
        if (level.stop + 1) // 2 <= self._slots:
            return [Batch(depth, 0, len(level), subtract=int(self._stores))]
        offsets = range(0, len(level), self._slots)
        return [Batch(depth, offset, self._slots, subtract=0) for offset in offsets]

    def _allocate(self) -> Gradients:
        backend, grower = self._kernels.backend, self.grower
        xp, columns = backend.xp, grower.columns
        slots = min(self._slots, grower.most_leaves(grower.max_depth - 1))
        return Gradients(
            key=backend.zeros(1, xp.int64),
            pairs=backend.empty(columns.rows, xp.int64),
            peaks=backend.zeros(2, xp.int32),
            totals=backend.zeros(3, xp.int64),
            scales=backend.zeros(2, xp.float64),
            **{
                name: backend.zeros(grower.nodes, xp.int64)
                for name in ("gradient", "hessian", "left_gradient", "left_hessian")
            },
            slot=backend.zeros(grower.nodes, xp.int32),
            histograms=backend.empty(
                slots * columns.features * FEATURE_CELLS * self._stores, xp.int64
            ),
            feature_gains=backend.empty(slots * columns.features, xp.float64),
            rows=columns.rows,
        )
