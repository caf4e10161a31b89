"""GBDT's features, as each library spells them. None says that a library lacks the feature."""

from typing import NamedTuple

import numpy as np

QUANTILE, TWEEDIE_POWER = 0.8, 1.5


class Variant(NamedTuple):
    gpuboost: dict
    lightgbm: dict | None
    scikit_learn: dict | None
    xgboost: dict | str | None = "as gpuboost"


def squared_error(y, margin):
    return margin - y, np.ones_like(margin)


def _depth(depth):
    return Variant(
        {"max_depth": depth}, {"max_depth": depth, "num_leaves": 2**depth}, {"max_depth": depth}
    )


def _leaves(leaves):
    return Variant(
        {"grow_policy": "lossguide", "max_leaves": leaves, "max_depth": 0},
        {"num_leaves": leaves, "max_depth": -1},
        {"max_leaf_nodes": leaves, "max_depth": None},
    )


# The next two need 28 features.
_SIGNS = (0, 1, -1, 0) * 7
_GROUPS = [[*range(0, 16)], [*range(12, 28)]]

VARIANTS = {
    "depth10": _depth(10),
    "depth12": _depth(12),
    "leaves31": _leaves(31),
    "leaves255": _leaves(255),
    "auc": Variant({"eval_metric": "auc"}, {"metric": "auc"}, {"scoring": "roc_auc"}),
    "subsample": Variant({"subsample": 0.5}, {"bagging_fraction": 0.5, "bagging_freq": 1}, None),
    "colsample": Variant(
        {"colsample_bynode": 0.5}, {"feature_fraction_bynode": 0.5}, {"max_features": 0.5}
    ),
    "goss": Variant(
        {"sampling_method": "goss"},
        {"data_sample_strategy": "goss"},
        None,
        {"sampling_method": "gradient_based", "subsample": 0.3},
    ),
    "negatives": Variant(
        {"negative_subsample": 0.2}, {"neg_bagging_fraction": 0.2, "bagging_freq": 1}, None, {}
    ),
    "monotone": Variant(
        {"monotone_constraints": _SIGNS},
        {"monotone_constraints": _SIGNS},
        {"monotonic_cst": _SIGNS},
    ),
    "interactions": Variant(
        {"interaction_constraints": str(_GROUPS)},
        {"interaction_constraints": _GROUPS},
        {"interaction_cst": _GROUPS},
    ),
    "minrows": Variant(
        {"min_child_samples": 20}, {"min_data_in_leaf": 20}, {"min_samples_leaf": 20}, None
    ),
    "quantile": Variant(
        {"objective": "reg:quantileerror", "quantile_alpha": QUANTILE},
        {"objective": "quantile", "alpha": QUANTILE},
        {"loss": "quantile", "quantile": QUANTILE},
    ),
    "absolute": Variant(
        {"objective": "reg:absoluteerror"}, {"objective": "l1"}, {"loss": "absolute_error"}
    ),
    "huber": Variant(
        {"objective": "reg:pseudohubererror"}, {"objective": "huber", "alpha": 1.0}, None
    ),
    "poisson": Variant(
        {"objective": "count:poisson"}, {"objective": "poisson"}, {"loss": "poisson"}
    ),
    "gamma": Variant({"objective": "reg:gamma"}, {"objective": "gamma"}, {"loss": "gamma"}),
    "tweedie": Variant({"objective": "reg:tweedie"}, {"objective": "tweedie"}, None),
    "custom": Variant({"objective": squared_error}, {"objective": squared_error}, None),
}


def settings_for(library, options):
    """Return a library's settings for a workload's options, or None if it cannot run them."""
    if library == "scikit_learn" and {"sparse", "ranking", "3outputs"} & {*options}:
        return None
    if library == "lightgbm" and "3outputs" in options:
        return None
    settings = {}
    for variant in (VARIANTS[name] for name in options if name in VARIANTS):
        own = getattr(variant, library)
        if own is None:
            return None
        settings |= variant.gpuboost if own == "as gpuboost" else own
    return settings
