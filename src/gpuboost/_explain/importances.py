"""How much a forest relies on each feature."""

import numpy as np

from gpuboost._trees.forest import Forest

IMPORTANCE_TYPES = ("weight", "gain", "cover", "total_gain", "total_cover")


def split_scores(forest: Forest, features: int, importance_type: str) -> np.ndarray:
    """Count each feature's splits, or average or add their gains or covers, as xgboost does."""
    if importance_type not in IMPORTANCE_TYPES:
        raise ValueError(
            f"importance_type must be one of {IMPORTANCE_TYPES}, got {importance_type!r}."
        )
    is_split = forest.left != 0
    counts = np.bincount(forest.feature, is_split, features)
    if importance_type == "weight":
        return counts
    amounts = forest.gain if importance_type.endswith("gain") else forest.cover
    totals = np.bincount(forest.feature, amounts * is_split, features)
    return totals if importance_type.startswith("total") else totals / np.maximum(counts, 1)


def importances(forest: Forest, features: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Average, over the trees, each feature's share of a tree's gain."""
    totals = np.add.reduceat(forest.gain, forest.roots[:-1])
    shares = forest.gain / forest.per_node(np.where(totals > 0, totals, 1.0))
    if weights is not None:
        shares *= forest.per_node(np.abs(weights))
    sums = np.bincount(forest.feature, shares, features)
    return sums / (sums.sum() or 1.0)
