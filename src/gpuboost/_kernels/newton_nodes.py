"""Bookkeeping on single nodes of a Newton step's tree, shared by all kernel sets."""

from gpuboost._formulas.elementary import maximum
from gpuboost._formulas.fixed_point import LOWEST_PEAK_EXPONENT, bits_to_drop, scale_for
from gpuboost._formulas.primitives import Value, to_float, to_integer
from gpuboost._formulas.random import feature_is_sampled
from gpuboost._formulas.splits import bounded_gain, clip, missing_goes_left, newton_step, real_gain
from gpuboost._kernels.nodes import is_split, mark_split, plant_root, row_count
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    GRADIENT,
    HESSIAN,
    SAMPLED_ROWS,
    Batch,
    Gradients,
    Growth,
    Rules,
    Targets,
    Trees,
)


def reset_tree(gradients: Gradients, rules: Rules, tree: Trees, growth: Growth) -> None:
    gradients.peaks[GRADIENT] = LOWEST_PEAK_EXPONENT
    gradients.peaks[HESSIAN] = LOWEST_PEAK_EXPONENT
    gradients.totals[GRADIENT] = 0
    gradients.totals[HESSIAN] = 0
    gradients.totals[SAMPLED_ROWS] = 0
    plant_root(tree, growth, 0)
    gradients.gradient[0] = 0
    gradients.hessian[0] = 0
    gradients.lowest[0] = -rules.largest_step
    gradients.highest[0] = rules.largest_step
    for word in range(rules.group_words):
        gradients.open_groups[word] = -1


def row_weight(targets: Targets, row: int) -> float:
    return targets.weight[row] if targets.weighted else 1.0


def dropped_bits(gradients: Gradients, rules: Rules, channel: int) -> int:
    return bits_to_drop(gradients.totals[channel], gradients.totals[SAMPLED_ROWS], rules.mean_bits)


def store_scales(gradients: Gradients, rules: Rules) -> None:
    for channel in range(2):
        dropped = dropped_bits(gradients, rules, channel)
        gradients.scales[channel] = scale_for(gradients.peaks[channel], dropped)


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
    if batch.subtract == 0:
        return node
    if batch.by_cover:
        return node + int(growth.cover[node + 1] < growth.cover[node])
    return node + int(row_count(growth, node + 1) < row_count(growth, node))


def job_slot(growth: Growth, batch: Batch, job: int) -> int:
    """With subtraction, slot 0 is the root's and slot i is taken by the i-th pair of siblings."""
    return ((first_node(growth, batch) + 1) >> 1) * batch.subtract + job


def sibling(node: int) -> int:
    """Left children are odd."""
    return ((node - 1) ^ 1) + 1


def searched_slot(gradients: Gradients, growth: Growth, batch: Batch, node: int) -> int:
    """Return the slot that holds a node's histogram once any subtraction is done."""
    job = (node - first_node(growth, batch)) >> batch.subtract
    if node == job_node(growth, batch, job):
        return job_slot(growth, batch, job)
    return to_integer(gradients.slot[node])


def first_cell(rules: Rules, slot: int, feature: int) -> int:
    return (slot * rules.features + feature) * FEATURE_CELLS


def least_hessian(gradients: Gradients, rules: Rules) -> float:
    return maximum(rules.min_child_weight * gradients.scales[HESSIAN], 1.0)


def may_interact(gradients: Gradients, rules: Rules, node: int, feature: int) -> bool:
    """Say whether a feature shares a group with all splits above a node, or is all of them."""
    if rules.group_words == 0 or node == 0:
        return True
    for word in range(rules.group_words):
        open_groups = gradients.open_groups[node * rules.group_words + word]
        if (open_groups & rules.groups[feature * rules.group_words + word]) != 0:
            return True
    return gradients.parent_feature[node] == feature


def gain_within_bounds(
    gradients: Gradients, rules: Rules, node: int, direction: Value, gradient: Value, hessian: Value
) -> Value:
    """Rate a split by the float sums of its left side."""
    return bounded_gain(
        gradient,
        hessian,
        to_float(gradients.gradient[node]),
        to_float(gradients.hessian[node]),
        rules.reg_alpha * gradients.scales[GRADIENT],
        rules.reg_lambda * gradients.scales[HESSIAN],
        gradients.lowest[node] * gradients.scales[GRADIENT] / gradients.scales[HESSIAN],
        gradients.highest[node] * gradients.scales[GRADIENT] / gradients.scales[HESSIAN],
        direction,
    )


def is_allowed(gradients: Gradients, rules: Rules, node: int, feature: int) -> bool:
    if to_float(gradients.hessian[node]) < 2.0 * least_hessian(gradients, rules):
        return False
    return may_interact(gradients, rules, node, feature)


def is_searched(gradients: Gradients, rules: Rules, depth: int, node: int, feature: int) -> bool:
    if not is_allowed(gradients, rules, node, feature):
        return False
    return feature_is_sampled(gradients.key[0], depth, node, feature, rules)


def record_split(
    tree: Trees,
    gradients: Gradients,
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
    goes_left = missing_goes_left(
        side == 1, missing[HESSIAN], left_hessian, gradients.hessian[node]
    )
    tree.feature[node] = feature
    tree.last_left_bin[node] = candidate >> 1
    tree.missing_left[node] = 1 if goes_left else 0
    gradients.left_gradient[node] = gradient_below + side * missing[GRADIENT]
    gradients.left_hessian[node] = left_hessian


def record_gain(
    gradients: Gradients, rules: Rules, tree: Trees, growth: Growth, node: int, gain: float
) -> None:
    """Mark the node to be split if the gain pays for it."""
    growth.gain[node] = real_gain(gain, gradients.scales[GRADIENT], gradients.scales[HESSIAN])
    mark_split(tree, node, gain > 0.0 and growth.gain[node] >= rules.gamma)


def _step(gradients: Gradients, rules: Rules, node: int, bounds_node: int) -> float:
    gradient = to_float(gradients.gradient[node])
    hessian = to_float(gradients.hessian[node])
    step = newton_step(
        gradient, hessian, gradients.scales[GRADIENT], gradients.scales[HESSIAN], rules
    )
    if rules.is_bounded:
        return clip(step, gradients.lowest[bounds_node], gradients.highest[bounds_node])
    return step


def _set_value(gradients: Gradients, rules: Rules, tree: Trees, growth: Growth, node: int) -> None:
    tree.value[node] = _step(gradients, rules, node, node) * gradients.rate[0]
    growth.cover[node] = to_float(gradients.hessian[node]) / gradients.scales[HESSIAN]


def _pass_bounds(gradients: Gradients, rules: Rules, tree: Trees, node: int) -> None:
    """Below a monotone split, each side keeps to its own side of the middle of the two steps."""
    left = int(tree.left[node])
    for child in range(left, left + 2):
        gradients.lowest[child] = gradients.lowest[node]
        gradients.highest[child] = gradients.highest[node]
    direction = int(rules.directions[int(tree.feature[node])])
    if direction != 0:
        both = _step(gradients, rules, left, node) + _step(gradients, rules, left + 1, node)
        gradients.highest[left + int(direction < 0)] = 0.5 * both
        gradients.lowest[left + int(direction > 0)] = 0.5 * both


def _pass_groups(gradients: Gradients, rules: Rules, tree: Trees, node: int, child: int) -> None:
    gradients.parent_feature[child] = tree.feature[node]
    for word in range(rules.group_words):
        own = rules.groups[int(tree.feature[node]) * rules.group_words + word]
        above = gradients.open_groups[node * rules.group_words + word]
        gradients.open_groups[child * rules.group_words + word] = own & above


def pass_sums(gradients: Gradients, rules: Rules, tree: Trees, growth: Growth, node: int) -> None:
    """Give a searched node its value, and any children their sums, constraints and values."""
    _set_value(gradients, rules, tree, growth, node)
    if not is_split(tree, node):
        return
    left = int(tree.left[node])
    gradients.gradient[left] = gradients.left_gradient[node]
    gradients.hessian[left] = gradients.left_hessian[node]
    gradients.gradient[left + 1] = gradients.gradient[node] - gradients.left_gradient[node]
    gradients.hessian[left + 1] = gradients.hessian[node] - gradients.left_hessian[node]
    if rules.is_bounded:
        _pass_bounds(gradients, rules, tree, node)
    for child in range(left, left + 2):
        gradients.slot[child] = gradients.slot[node]
        if rules.group_words > 0:
            _pass_groups(gradients, rules, tree, node, child)
        _set_value(gradients, rules, tree, growth, child)
