"""The search for a tree that lowers impurity, as in CART."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.impurity import Criterion
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.nodes import plant_root
from gpuboost._kernels.records import Columns, ImpurityWork, Limits, Sample
from gpuboost._trees.forest import GrownTree
from gpuboost._trees.grower import Grower, Shape
from gpuboost._trees.pruning import without_orphans


def count_of(name: str, wanted: float, total: int, unit: str) -> int:
    """Resolve a parameter that is a count if it is an integer, and otherwise a share."""
    if not isinstance(wanted, Integral):
        return max(int(wanted * total), 1)
    if int(wanted) > total:
        raise ValueError(f"{name} is {wanted}, but there are only {total} {unit}.")
    return int(wanted)


@dataclass(frozen=True)
class ImpuritySettings:
    """The estimator's parameters that shape one tree, with scikit-learn's meanings."""

    criterion: Criterion
    max_depth: int | None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: str | float | None = None
    splitter: str = "best"

    def limits(self, rows: int, features: int, classes: int) -> Limits:
        def row_count(wanted: float) -> int:
            count = int(wanted) if isinstance(wanted, Integral) else math.ceil(wanted * rows)
            return min(count, rows + 1)

        wanted = self.max_features or features
        if isinstance(wanted, str):
            wanted = max(int(math.sqrt(features) if wanted == "sqrt" else math.log2(features)), 1)
        return Limits(
            classes=classes,
            split_rows=row_count(self.min_samples_split),
            leaf_rows=row_count(self.min_samples_leaf),
            leaf_share=float(self.min_weight_fraction_leaf),
            least_decrease=float(self.min_impurity_decrease),
            tree_features=features,
            # As in scikit-learn, a count above the number of features means all.
            node_features=count_of("max_features", min(wanted, features), features, "features"),
            random_thresholds=self.splitter == "random",
        )


class ImpuritySearch:
    """Stores no histogram, so its memory follows the rows and not the depth."""

    reads_leaves = True

    def __init__(
        self,
        kernels: Kernels,
        columns: Columns,
        blocks: Array,
        target: Array,
        settings: ImpuritySettings,
        limits: Limits,
    ) -> None:
        backend = kernels.backend
        xp, rows = backend.xp, columns.rows
        self._kernels, self._settings = kernels, settings
        shape = Shape(settings.max_depth, settings.max_leaf_nodes, width=max(limits.classes, 1))
        self._grower = grower = Grower(kernels, columns, shape)
        sample = Sample(
            key=backend.zeros(1, xp.int64),
            features=xp.astype(backend.arange(limits.tree_features), xp.int32),
            target=target,
            weight=backend.empty(rows, xp.float64),
            masses=backend.empty(rows, xp.int64),
            amounts=backend.empty(rows, xp.int64),
            mass_scale=backend.empty(grower.nodes, xp.float64),
            target_scale=backend.empty(grower.nodes, xp.float64),
            channels=backend.empty(grower.nodes, xp.int32),
            best=backend.empty(grower.nodes, xp.int64),
        )
        self._work = ImpurityWork(columns, blocks, limits, sample, grower.tree, grower.growth)
        self._weigh_root = kernels.repeatable(self.value_children)

    def grow(self, key: int, weight: Array, features: np.ndarray | None) -> GrownTree:
        """Fit the rows of positive weight, on the given features or on all."""
        backend, sample, growth = self._kernels.backend, self._work.sample, self._work.growth
        sample.key[...] = key
        sample.weight[...] = weight
        if features is not None:
            sample.features[...] = backend.asarray(features.astype(np.int32))
        (rows,) = backend.xp.nonzero(weight > 0)
        growth.row_order[: rows.shape[0]] = backend.xp.astype(rows, backend.xp.int32)
        plant_root(self._work.tree, growth, rows.shape[0])
        self._weigh_root()
        self._grower.grow(self)
        tree = self._grower.fetch()
        return without_orphans(tree) if self._settings.max_leaf_nodes else tree

    def plan(self, depth: int) -> bool | None:
        """All levels launch the same kernels."""
        return True if depth == 0 or self._grower.level(depth) else None

    def find_splits(self, plan: bool) -> None:
        self._kernels.search_nodes(self._work, self._settings.criterion)

    def value_children(self) -> None:
        self._kernels.weigh_nodes(self._work)
