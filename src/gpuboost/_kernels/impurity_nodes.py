"""Bookkeeping on single nodes of a tree that lowers impurity, shared by all kernel sets."""

from gpuboost._formulas.elementary import maximum
from gpuboost._formulas.impurity import coded_feature, coded_gain, coded_threshold, real_decrease
from gpuboost._formulas.primitives import to_float, to_integer
from gpuboost._formulas.random import (
    FOR_CATEGORIES,
    FOR_NODE_FEATURES,
    FOR_THRESHOLDS,
    draw,
    draw_below,
    shuffle,
)
from gpuboost._formulas.splits import LAST_BIN, MISSING_BIN
from gpuboost._kernels.nodes import clear_split, mark_split, row_count
from gpuboost._kernels.records import Growth, Limits, Sample, Trees


def record_node(
    sample: Sample,
    limits: Limits,
    growth: Growth,
    node: int,
    mass: int,
    mass_scale: float,
    target_scale: float,
    channels: int,
) -> None:
    """``channels`` is 0 for a node whose targets are all equal."""
    growth.cover[node] = to_float(mass) / mass_scale
    sample.mass_scale[node] = mass_scale
    sample.target_scale[node] = target_scale
    has_room = row_count(growth, node) >= max(limits.split_rows, 2 * limits.leaf_rows)
    sample.channels[node] = channels if has_room else 0
    sample.best[node] = 0


def least_mass(sample: Sample, limits: Limits, growth: Growth, node: int) -> float:
    return maximum(limits.leaf_share * growth.cover[0] * sample.mass_scale[node], 1.0)


def features_key(sample: Sample, node: int) -> int:
    return draw(draw(sample.key[0], FOR_NODE_FEATURES), node)


def feature_place(limits: Limits, key: int, turn: int) -> int:
    """Return the place, among the tree's features, of the one that a node tries in this turn."""
    if limits.node_features == limits.tree_features:
        return turn
    return to_integer(shuffle(key, turn, limits.tree_features))


def random_category_key(sample: Sample, node: int, feature: int, category: int) -> float:
    key = draw(draw(draw(sample.key[0], FOR_CATEGORIES), node), feature)
    return to_float(draw(key, category))


def random_bin(sample: Sample, node: int, feature: int, lowest: int, highest: int) -> int:
    """Draw the last left bin, given the node's range of bins for present values."""
    if lowest == highest:
        return LAST_BIN
    key = draw(draw(sample.key[0], FOR_THRESHOLDS), node)
    return lowest + draw_below(key, feature, highest - lowest)


def middle_bin(last_left: int, first_right: int) -> int:
    """Return the last left bin that halves the node's gap between two bins with rows."""
    if first_right == MISSING_BIN:
        return LAST_BIN
    return (last_left + first_right - 1) >> 1


def record_best(sample: Sample, limits: Limits, tree: Trees, growth: Growth, node: int) -> None:
    """Decode the node's best split, and mark the node if it has one that gains enough."""
    code = sample.best[node]
    if code == 0:
        clear_split(tree, growth, node)
        return
    tree.feature[node] = int(coded_feature(code))
    tree.last_left_bin[node] = int(coded_threshold(code) >> 1)
    tree.missing_left[node] = int(coded_threshold(code) & 1)
    scale = sample.target_scale[node]
    growth.gain[node] = real_decrease(coded_gain(code), sample.mass_scale[node], scale)
    mark_split(tree, node, growth.gain[node] >= limits.least_decrease * growth.cover[0])
