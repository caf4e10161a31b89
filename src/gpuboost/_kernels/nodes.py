"""Bookkeeping on single nodes, compiled into both the CPU and the CUDA kernels."""

from gpuboost._formulas.elementary import maximum
from gpuboost._formulas.fixed_point import LOWEST_PEAK_EXPONENT, bits_to_drop, scale_for
from gpuboost._formulas.primitives import Value, to_float, to_integer
from gpuboost._formulas.random import feature_is_sampled
from gpuboost._formulas.splits import goes_right, leaf_value, missing_goes_left, real_gain
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    GRADIENT,
    HESSIAN,
    SAMPLED_ROWS,
    Batch,
    Columns,
    Gradients,
    Growth,
    Rules,
    Targets,
    Trees,
)


def reset_tree(gradients: Gradients, growth: Growth) -> None:
    gradients.peaks[GRADIENT] = LOWEST_PEAK_EXPONENT
    gradients.peaks[HESSIAN] = LOWEST_PEAK_EXPONENT
    gradients.totals[GRADIENT] = 0
    gradients.totals[HESSIAN] = 0
    gradients.totals[SAMPLED_ROWS] = 0
    growth.level_starts[0] = 0
    growth.level_starts[1] = 1
    growth.start[0] = 0
    growth.stop[0] = 0
    growth.gradient[0] = 0
    growth.hessian[0] = 0


def row_weight(targets: Targets, row: int) -> float:
    return targets.weight[row] if targets.weighted else 1.0


def dropped_bits(gradients: Gradients, rules: Rules, channel: int) -> int:
    return bits_to_drop(gradients.totals[channel], gradients.totals[SAMPLED_ROWS], rules.mean_bits)


def store_scales(gradients: Gradients, rules: Rules) -> None:
    for channel in range(2):
        dropped = dropped_bits(gradients, rules, channel)
        gradients.scales[channel] = scale_for(gradients.peaks[channel], dropped)


def row_count(growth: Growth, node: int) -> int:
    return growth.stop[node] - growth.start[node]


def first_node(growth: Growth, batch: Batch) -> int:
    return growth.level_starts[batch.depth] + batch.offset


def node_count(growth: Growth, batch: Batch) -> int:
    remaining = growth.level_starts[batch.depth + 1] - first_node(growth, batch)
    return min(remaining, batch.width)


def job_count(growth: Growth, batch: Batch) -> int:
    return node_count(growth, batch) >> batch.subtract


def job_node(growth: Growth, batch: Batch, job: int) -> int:
    """Return the node whose rows the job sums."""
    node = first_node(growth, batch) + (job << batch.subtract)
    if batch.subtract == 1 and row_count(growth, node + 1) < row_count(growth, node):
        return node + 1
    return node


def job_slot(growth: Growth, batch: Batch, job: int) -> int:
    """With subtraction, slot 0 is the root's and slot i is taken by the i-th pair of siblings."""
    return ((first_node(growth, batch) + 1) >> 1) * batch.subtract + job


def sibling(node: int) -> int:
    """Left children are odd."""
    return ((node - 1) ^ 1) + 1


def searched_slot(growth: Growth, batch: Batch, node: int) -> int:
    """Return the slot that holds a node's histogram once any subtraction is done."""
    job = (node - first_node(growth, batch)) >> batch.subtract
    if node == job_node(growth, batch, job):
        return job_slot(growth, batch, job)
    return to_integer(growth.slot[node])


def first_cell(rules: Rules, slot: int, feature: int) -> int:
    return (slot * rules.features + feature) * FEATURE_CELLS


def least_hessian(gradients: Gradients, rules: Rules) -> float:
    return maximum(rules.min_child_weight * gradients.scales[HESSIAN], 1.0)


def is_searched(
    gradients: Gradients, rules: Rules, growth: Growth, depth: int, node: int, feature: int
) -> bool:
    if to_float(growth.hessian[node]) < 2.0 * least_hessian(gradients, rules):
        return False
    if rules.node_features == rules.features:
        return True
    return feature_is_sampled(gradients.key[0], depth, node, feature, rules)


def record_split(
    tree: Trees,
    growth: Growth,
    node: int,
    feature: int,
    candidate: int,
    gradient_below: int,
    hessian_below: int,
    missing: Value,
) -> None:
    """``candidate`` is twice the bin, plus 1 if the ``missing`` bin's two sums go left."""
    side = candidate & 1
    left_hessian = hessian_below + side * missing[HESSIAN]
    goes_left = missing_goes_left(side == 1, missing[HESSIAN], left_hessian, growth.hessian[node])
    tree.feature[node] = feature
    tree.last_left_bin[node] = candidate >> 1
    tree.missing_left[node] = 1 if goes_left else 0
    growth.left_gradient[node] = gradient_below + side * missing[GRADIENT]
    growth.left_hessian[node] = left_hessian


def record_gain(gradients: Gradients, rules: Rules, growth: Growth, node: int, gain: float) -> None:
    """Mark the node with ``left_hessian`` 0 if the gain does not pay for the recorded split."""
    growth.gain[node] = real_gain(gain, gradients.scales[GRADIENT], gradients.scales[HESSIAN])
    if gain == 0.0 or growth.gain[node] < rules.gamma:
        growth.left_hessian[node] = 0


def is_split(growth: Growth, node: int) -> bool:
    return growth.left_hessian[node] > 0


def _make_leaf(gradients: Gradients, rules: Rules, tree: Trees, growth: Growth, node: int) -> None:
    gradient = to_float(growth.gradient[node])
    hessian = to_float(growth.hessian[node])
    scale = gradients.scales[HESSIAN]
    tree.value[node] = leaf_value(gradient, hessian, gradients.scales[GRADIENT], scale, rules)
    growth.cover[node] = hessian / scale
    tree.left[node] = 0


def _clear_split(tree: Trees, growth: Growth, node: int) -> None:
    tree.feature[node] = 0
    tree.last_left_bin[node] = 0
    tree.missing_left[node] = 0
    growth.gain[node] = 0.0


def settle_node(
    gradients: Gradients, rules: Rules, tree: Trees, growth: Growth, node: int, left: int
) -> None:
    """Finish a searched node. If it is split, its children are ``left`` and ``left + 1``."""
    _make_leaf(gradients, rules, tree, growth, node)
    if not is_split(growth, node):
        _clear_split(tree, growth, node)
        return
    tree.left[node] = left
    growth.gradient[left] = growth.left_gradient[node]
    growth.hessian[left] = growth.left_hessian[node]
    growth.gradient[left + 1] = growth.gradient[node] - growth.left_gradient[node]
    growth.hessian[left + 1] = growth.hessian[node] - growth.left_hessian[node]
    for child in range(left, left + 2):
        # Both ranges start empty at the parent's ends, and the partition grows them inward.
        end = growth.start[node] if child == left else growth.stop[node]
        growth.start[child] = end
        growth.stop[child] = end
        growth.slot[child] = growth.slot[node]
        _make_leaf(gradients, rules, tree, growth, child)
        _clear_split(tree, growth, child)


def close_level(tree: Trees, growth: Growth, depth: int, nodes: int) -> None:
    growth.level_starts[depth + 2] = nodes
    tree.roots[1] = nodes


def find_leaf(columns: Columns, trees: Trees, root: int, node: int, row: int) -> int:
    """Walk a row down from ``node``. Nodes are counted from the start of ``trees``."""
    while trees.left[node] != 0:
        bin = columns.bins[trees.feature[node] * columns.stride + row]
        right = goes_right(bin, trees.last_left_bin[node], trees.missing_left[node])
        node = root + trees.left[node] + to_integer(right)
    return node
