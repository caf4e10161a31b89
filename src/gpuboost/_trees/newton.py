"""The search for a tree that takes a Newton step on a loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gpuboost._backend import Array
from gpuboost._data.binning import blocks_of
from gpuboost._formulas.fixed_point import PEAK_BITS
from gpuboost._formulas.losses import Loss
from gpuboost._formulas.primitives import to_wide_integer
from gpuboost._formulas.random import DRAWS
from gpuboost._kernels import thinning
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    Batch,
    Columns,
    Gradients,
    Rules,
    Targets,
    Workspace,
    upload,
)
from gpuboost._trees.constraints import NO_CONSTRAINTS, Constraints
from gpuboost._trees.grower import Grower, Shape

# Up to this many rows, gradients keep full precision. Beyond, they are coarsened to sum faster.
FULL_PRECISION_ROWS = 1 << 14
_COARSE_MEAN_BITS = 19
_CELL_BYTES = 8


@dataclass(frozen=True)
class NewtonSettings:
    """The estimator's parameters that shape one tree. A limit of 0 is none."""

    max_depth: int
    reg_alpha: float
    reg_lambda: float
    gamma: float
    min_child_weight: float
    subsample: float
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    min_child_samples: int = 1
    max_delta_step: float = 0.0
    sampling_method: str = "uniform"
    top_rate: float = 0.2
    other_rate: float = 0.1
    constraints: Constraints = NO_CONSTRAINTS

    def rules(self, rows: int, features: int, has_chances: bool) -> Rules:
        tree_features = max(int(self.colsample_bytree * features), 1)
        level_features = max(int(self.colsample_bylevel * tree_features), 1)
        groups = self.constraints.group_bits(features)
        is_thinned = has_chances or self.sampling_method == "goss"
        return Rules(
            reg_alpha=float(self.reg_alpha),
            reg_lambda=float(self.reg_lambda),
            gamma=float(self.gamma),
            min_child_weight=float(self.min_child_weight),
            mean_bits=PEAK_BITS if rows <= FULL_PRECISION_ROWS else _COARSE_MEAN_BITS,
            kept_draws=DRAWS if has_chances else int(float(self.subsample) * DRAWS),
            keeps_all_rows=bool(self.subsample == 1) and not is_thinned,
            features=features,
            tree_features=tree_features,
            level_features=level_features,
            node_features=max(int(self.colsample_bynode * level_features), 1),
            least_rows=min(int(self.min_child_samples), rows + 1),
            is_bounded=bool(self.max_delta_step or self.constraints.directions),
            largest_step=float(self.max_delta_step or math.inf),
            directions=self.constraints.direction_table(features),
            group_words=groups.shape[1],
            groups=groups.ravel(),
        )


class NewtonSearch:
    """Keeps each leaf's histogram while they all fit, so that a sibling's is a difference.

    With ``has_chances``, each `recipe` gives every row its own chance to take part in a tree.
    """

    reads_leaves = False

    def __init__(
        self,
        kernels: Kernels,
        columns: Columns,
        settings: NewtonSettings,
        has_chances: bool = False,
    ) -> None:
        self._kernels, self._settings = kernels, settings
        shape = Shape(settings.max_depth, settings.max_leaves, settings.grow_policy == "lossguide")
        self.grower = grower = Grower(kernels, columns, shape)
        rules = upload(kernels.backend, settings.rules(columns.rows, columns.features, has_chances))
        self._stores = kernels.stores_histograms(columns)
        self._counts = self._stores and rules.least_rows > 1
        feature_cells = FEATURE_CELLS * (1 + self._counts) if self._stores else 1
        slot_bytes = columns.features * feature_cells * _CELL_BYTES
        self._slots = max(kernels.histogram_bytes // slot_bytes, 1)
        gradients, blocks = self._allocate(rules), blocks_of(kernels, columns)
        self.work = Workspace(columns, blocks, rules, gradients, grower.tree, grower.growth)
        if self._counts:
            ones = kernels.backend.xp.ones_like(gradients.pairs)
            counting = gradients._replace(pairs=ones, histograms=gradients.row_counts)
            self._counting = self.work._replace(gradients=counting)

    def recipe(
        self, loss: Loss, targets: Targets, kept_draws: Array | None, finish: Callable[[], None]
    ) -> Callable[[], None]:
        """Return a call that leaves a tree in the grower, and then runs the kernels of ``finish``.

        It is one replay, unless it must read the size of deep levels from the device.
        """
        kernels = self._kernels
        chances = None if kept_draws is None else thinning.Chances(kept_draws)
        start = kernels.repeatable(partial(self._plant, loss, targets, chances))
        finish = kernels.repeatable(finish)

        def steps() -> None:
            start()
            self.grower.grow(self)
            finish()

        return kernels.repeatable(steps) if self._surely_fits(self.grower.max_depth - 1) else steps

    def to_draws(self, chances: Array) -> Array:
        """Turn each row's chance, apart from ``subsample``, into the form that `recipe` takes."""
        return to_wide_integer(chances * (float(self._settings.subsample) * DRAWS))

    def set_tree(self, key: int, rate: float) -> None:
        """Choose the random key and the learning rate of the next tree."""
        self.work.gradients.key[...] = key
        self.work.gradients.rate[...] = rate

    def plan(self, depth: int) -> tuple[Batch, ...] | None:
        """Take the level whole while every leaf can keep its histogram, and in pieces after."""
        subtract = int(self._stores and depth > 0)
        if self._surely_fits(depth):
            return (Batch(depth, 0, self.grower.most_leaves(depth), subtract),)
        level = self.grower.level(depth)
        if not level:
            return None
        if (level.stop + 1) // 2 <= self._slots:
            # Few different widths need few recordings.
            width = min(1 << len(level).bit_length(), self._slots, self.grower.most_leaves(depth))
            return (Batch(depth, 0, width, subtract),)
        offsets = range(0, len(level), self._slots)
        return tuple(Batch(depth, offset, self._slots, subtract=0) for offset in offsets)

    def find_splits(self, plan: tuple[Batch, ...]) -> None:
        for batch in plan:
            if self._stores:
                self._kernels.build_histograms(self.work, batch)
            if self._counts:
                self._kernels.build_histograms(self._counting, batch._replace(counts_rows=True))
            self._kernels.find_splits(self.work, batch)

    def value_children(self) -> None:
        self._kernels.value_children(self.work)

    def _plant(self, loss: Loss, targets: Targets, chances: thinning.Chances | None) -> None:
        kernels, gradients = self._kernels, self.work.gradients
        kernels.measure_gradients(self.work, loss, targets)
        kernels.round_gradients(self.work, loss, targets)
        if chances is not None:
            kernels.for_all(thinning.drop_by_chance, chances, gradients, gradients.rows)
        if self._settings.sampling_method == "goss":
            self._sample_one_side(float(self._settings.top_rate), float(self._settings.other_rate))
        kernels.fill_root(self.work)

    def _sample_one_side(self, top_rate: float, other_rate: float) -> None:
        kernels, gradients, probes = self._kernels, self.work.gradients, thinning.PROBES
        chance = min(other_rate / (1.0 - top_rate), 1.0)
        sizes = kernels.backend.zeros(probes + 1, kernels.backend.xp.int64)
        sampling = thinning.OneSide(top_rate, chance, 1 - math.frexp(chance)[1], sizes)
        kernels.for_all(thinning.probe_sizes, sampling, gradients, probes)
        kernels.for_each(thinning.find_top, sampling, gradients, probes, probes // 8)
        kernels.for_all(thinning.drop_by_gradient, sampling, gradients, gradients.rows)

    def _surely_fits(self, depth: int) -> bool:
        return depth < self._slots.bit_length()

    def _allocate(self, rules: Rules) -> Gradients:
        backend, grower = self._kernels.backend, self.grower
        xp, columns, nodes = backend.xp, grower.columns, grower.nodes
        slots = min(self._slots, grower.most_leaves(grower.max_depth - 1))
        cells = slots * columns.features * FEATURE_CELLS
        sums = ("gradient", "hessian", "left_gradient", "left_hessian")
        return Gradients(
            key=backend.zeros(1, xp.int64),
            rate=backend.zeros(1, xp.float64),
            pairs=backend.empty(columns.rows, xp.int64),
            peaks=backend.zeros(2, xp.int32),
            totals=backend.zeros(3, xp.int64),
            scales=backend.zeros(2, xp.float64),
            **{name: backend.zeros(nodes, xp.int64) for name in sums},
            slot=backend.zeros(nodes, xp.int32),
            histograms=backend.empty(cells * self._stores, xp.int64),
            row_counts=backend.empty(cells * self._counts, xp.int64),
            feature_gains=backend.empty(slots * columns.features, xp.float64),
            lowest=backend.zeros(nodes if rules.is_bounded else 1, xp.float64),
            highest=backend.zeros(nodes if rules.is_bounded else 1, xp.float64),
            open_groups=backend.zeros(nodes * rules.group_words, xp.int64),
            parent_feature=backend.zeros(nodes * min(rules.group_words, 1), xp.int32),
            rows=columns.rows,
        )
