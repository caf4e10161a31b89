"""What the estimators whose trees lower impurity share."""

from dataclasses import dataclass

from gpuboost._estimators.base import Estimator
from gpuboost._formulas.impurity import ENTROPY, ERROR, SQUARES

CRITERIA = {
    "gini": SQUARES,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "error": ERROR,
    "squared_error": SQUARES,
}

TREE_PARAMETERS = """max_depth : int, optional
        The default sets no limit.
    max_leaf_nodes : int, optional
        Keep the splits that best-first growth makes, up to this many leaves.
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The fewest distinct rows in a node that is split, and in a leaf. A float is a share of all.
    min_weight_fraction_leaf : float, default=0
        The least share of a tree's weight in a leaf.
    min_impurity_decrease : float, default=0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    max_bin : int, default=256
        Bins for each feature, from 2 to 256. At 256, one of them is kept for missing values."""


@dataclass(kw_only=True, repr=False, eq=False)
class TreeParameters(Estimator):
    criterion: str
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: str | float | None = None
    max_bin: int = 256
