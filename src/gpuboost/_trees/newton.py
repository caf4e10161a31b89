"""The search for a tree that takes a Newton step on a loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost._backend import Array, to_host
from gpuboost._data.shards import Shard
from gpuboost._formulas.fixed_point import PEAK_BITS
from gpuboost._formulas.losses import Loss
from gpuboost._kernels import thinning
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.newton_nodes import first_cell, job_count, job_slot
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
from gpuboost._trees.gain_floor import GainFloor
from gpuboost._trees.grower import Grower, Shape

# Up to this many rows, gradients keep full precision. Beyond, they are coarsened to sum faster.
FULL_PRECISION_ROWS = 1 << 11
_COARSE_MEAN_BITS = 19
_CELL_BYTES = 8
# A node that stores no histograms still has scratch in each thread.
_UNSTORED_CELLS = 32 * FEATURE_CELLS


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

    With ``has_chances``, each `recipe` gives every row its own chance to take part in a tree. With
    a ``shard``, sums are added across the workers, which then all find the same splits.
    """

    reads_leaves = False

    def __init__(
        self,
        kernels: Kernels,
        columns: Columns,
        settings: NewtonSettings,
        has_chances: bool = False,
        shard: Shard | None = None,
    ) -> None:
        self._kernels, self._settings, self._shard = kernels, settings, shard
        shape = Shape(settings.max_depth, settings.max_leaves, settings.grow_policy == "lossguide")
        all_rows = 0 if shard is None else shard.all_rows
        self.grower = grower = Grower(kernels, columns, shape, all_rows)
        rules = upload(
            kernels.backend, settings.rules(all_rows or columns.rows, columns.features, has_chances)
        )
        self._stores = kernels.stores_histograms(columns)
        self._counts = self._stores and rules.least_rows > 1
        cells = columns.features * FEATURE_CELLS * (1 + self._counts)
        slot_cells = cells if self._stores else columns.features + _UNSTORED_CELLS
        self._slots = max(kernels.histogram_bytes // (slot_cells * _CELL_BYTES), 1)
        slots = min(self._slots, grower.most_leaves(grower.max_depth - 1))
        gradients, blocks = self._allocate(rules, slots), kernels.arrange(columns, slots)
        self.work = Workspace(columns, blocks, rules, gradients, grower.tree, grower.growth)
        if self._counts:
            ones = kernels.backend.xp.ones_like(gradients.pairs)
            counting = gradients._replace(pairs=ones, histograms=gradients.row_counts)
            self._counting = self.work._replace(gradients=counting)

    def recipe(
        self,
        loss: Loss,
        targets: Targets,
        chances: thinning.Chances | None,
        finish: Callable[[], None],
    ) -> Callable[[], None]:
        """Return a call that leaves a tree in the grower, and then runs the kernels of ``finish``.

        It is one replay, unless it must read the size of deep levels from the device.
        """
        grower = self.grower
        start = grower.repeatable(partial(self._plant, loss, targets, chances))
        finish = self._kernels.repeatable(finish)

        def grow() -> None:
            start()
            grower.grow(self)

        is_one_replay = self._surely_fits(grower.max_depth - 1)
        growth, rules = grower.growth, self.work.rules
        # Sampling by node goes by node numbers, which count the orphans that a floor avoids.
        takes_floor = growth.best_first and rules.node_features == rules.level_features
        guesses = growth.max_leaves > 0 and takes_floor and not is_one_replay
        grow_tree = GainFloor(growth, grow).grow if guesses else grow

        def steps() -> None:
            grow_tree()
            finish()

        return grower.repeatable(steps) if is_one_replay else steps

    def chances(self, own: Array | None) -> thinning.Chances | None:
        """Combine ``subsample`` with any chances that the rows have of their own."""
        backend, rows = self._kernels.backend, self.work.columns.rows
        if own is None and self._settings.subsample == 1:
            return None
        ids = backend.arange(rows) if self._shard is None else backend.asarray(self._shard.ids)
        own = backend.zeros(1, backend.xp.float64) + 1.0 if own is None else own
        return thinning.Chances.of(ids, own * float(self._settings.subsample))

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
            if self._shard is None:
                self._sum_rows(batch)
                self._search(batch)
                continue
            batch = batch._replace(by_cover=True)
            self.grower.replay(self._sum_rows, batch)
            self._share_histograms(batch)
            self.grower.replay(self._search, batch)

    def _search(self, batch: Batch) -> None:
        self._kernels.find_splits(self.work, batch)

    def _sum_rows(self, batch: Batch) -> None:
        if self._stores:
            self._kernels.build_histograms(self.work, batch)
        if self._counts:
            self._kernels.build_histograms(self._counting, batch._replace(counts_rows=True))

    def value_children(self) -> None:
        self._kernels.value_children(self.work)

    def _plant(self, loss: Loss, targets: Targets, chances: thinning.Chances | None) -> None:
        kernels, gradients = self._kernels, self.work.gradients
        kernels.measure_gradients(self.work, loss, targets)
        self._share(np.maximum, gradients.peaks)
        kernels.round_gradients(self.work, loss, targets)
        self._share(np.add, gradients.totals)
        if chances is not None:
            kernels.for_all(thinning.drop_by_chance, chances, gradients, gradients.rows)
        if self._settings.sampling_method == "goss":
            self._sample_one_side(float(self._settings.top_rate), float(self._settings.other_rate))
        kernels.fill_root(self.work)

    def _share_histograms(self, batch: Batch) -> None:
        growth, gradients, rules = self.work.growth, self.work.gradients, self.work.rules
        growth = growth._replace(level_starts=to_host(growth.level_starts).tolist())
        slots = (job_slot(growth, batch, job) for job in (0, job_count(growth, batch)))
        first, stop = (first_cell(rules, slot, 0) for slot in slots)
        tables = (gradients.histograms, gradients.row_counts)[: 1 + self._counts]
        root = (gradients.gradient[:1], gradients.hessian[:1]) if batch.depth == 0 else ()
        if first < stop:
            self._share(np.add, *root, *(table[first:stop] for table in tables))

    def _share(self, operation: np.ufunc, *arrays: Array) -> None:
        """Combine arrays with the other workers', in place."""
        if self._shard is not None:
            # The others may still be reading these when the result overwrites the arrays.
            own = [to_host(array).copy() for array in arrays]
            combined = self._shard.peers.combine(own, lambda *both: list(map(operation, *both)))
            for array, result in zip(arrays, combined, strict=True):
                array[...] = self._kernels.backend.asarray(result)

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

    def _allocate(self, rules: Rules, slots: int) -> Gradients:
        backend, grower = self._kernels.backend, self.grower
        xp, columns, nodes = backend.xp, grower.columns, grower.nodes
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
