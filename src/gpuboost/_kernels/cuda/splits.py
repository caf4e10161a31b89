"""Search histograms for the best splits. A warp scans one feature, 32 bins at a time."""

import numpy as np
from cupyx import jit

from gpuboost._backend import Array
from gpuboost._formulas.elementary import maximum
from gpuboost._formulas.splits import (
    BINS,
    LAST_BIN,
    MISSING_BIN,
    TIE_FACTOR,
    category_key,
    has_enough_rows,
    is_threshold,
    split_gain,
)
from gpuboost._kernels.cuda.categories import rank_of, record_set
from gpuboost._kernels.cuda.collectives import (
    WARP,
    WARP_BITS,
    from_lane,
    grid_thread,
    grid_threads,
    grid_warp,
    grid_warps,
    lane,
    quotient,
    thread,
    warp_max,
    warp_min,
    warp_prefix,
)
from gpuboost._kernels.newton_nodes import (
    first_cell,
    first_node,
    gain_within_bounds,
    is_searched,
    job_node,
    job_slot,
    least_hessian,
    node_count,
    pass_sums,
    record_gain,
    record_split,
    searched_slot,
)
from gpuboost._kernels.nodes import level_start
from gpuboost._kernels.records import (
    FEATURE_CELLS,
    GRADIENT,
    HESSIAN,
    Batch,
    Columns,
    Gradients,
    Growth,
    Rules,
    Trees,
)

# A block has a thread for each bin, and each of its warps has tables of its own.
_BLOCK_BINS = (BINS >> WARP_BITS) * BINS


def _gain(
    gradients: Gradients,
    rules: Rules,
    node: int,
    feature: int,
    missing: Array,
    candidate: int,
    gradient_below: int,
    hessian_below: int,
) -> float:
    """``candidate`` is as in `record_split`."""
    side = candidate & 1
    present = gradients.hessian[node] - missing[HESSIAN]
    if side == 1 and missing[HESSIAN] == 0:
        return 0.0
    if not is_threshold(candidate >> 1 == LAST_BIN, float(hessian_below), float(present)):
        return 0.0
    gradient = float(gradient_below) + float(side * missing[GRADIENT])
    hessian = float(hessian_below) + float(side * missing[HESSIAN])
    gain = split_gain(
        gradient,
        hessian,
        float(gradients.gradient[node]),
        float(gradients.hessian[node]),
        rules.reg_alpha * gradients.scales[GRADIENT],
        rules.reg_lambda * gradients.scales[HESSIAN],
        least_hessian(gradients, rules),
    )
    if rules.is_bounded and gain > 0.0:
        direction = float(rules.directions[feature])
        return gain_within_bounds(gradients, rules, node, direction, gradient, hessian)
    return gain


def _order_categories(cells: Array, count: int, l2: float, ranks: Array, order: Array) -> int:
    """Fill the two tables between bins and ranks, and return how many categories have rows."""
    keys = _warp_part(jit.shared_memory(np.float64, _BLOCK_BINS))
    present = 0
    jit.syncwarp()
    for bin in range(lane(), count, WARP):
        keys[bin] = category_key(
            float(cells[2 * bin + GRADIENT]), float(cells[2 * bin + HESSIAN]), l2
        )
        present += int(cells[2 * bin + HESSIAN] > 0)
    jit.syncwarp()
    for bin in range(lane(), BINS, WARP):
        ranks[bin] = np.uint8(rank_of(keys, count, bin))
        order[ranks[bin]] = np.uint8(bin)
    jit.syncwarp()
    return from_lane(warp_prefix(present), WARP - 1)


def _warp_part(table: Array) -> Array:
    return table + (thread() >> WARP_BITS) * BINS


def _scan(
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    tree: Trees,
    growth: Growth,
    node: int,
    feature: int,
    cell: int,
    cutoff: float,
) -> float:
    """Return the best gain, or with a positive ``cutoff`` record the first split to reach it."""
    cells = gradients.histograms + cell
    missing = cells + 2 * MISSING_BIN
    is_category = columns.is_category[feature] == 1
    ranks = _warp_part(jit.shared_memory(np.uint8, _BLOCK_BINS))
    order = _warp_part(jit.shared_memory(np.uint8, _BLOCK_BINS))
    present = 0
    if is_category:
        l2 = rules.reg_lambda * gradients.scales[HESSIAN]
        present = _order_categories(cells, int(columns.bin_counts[feature]), l2, ranks, order)
    best = 0.0
    gradient = 0
    hessian = 0
    counts = gradients.row_counts + (cell + HESSIAN)
    rows = 0
    all_rows = 0
    if rules.least_rows > 1:
        for bin in range(lane(), BINS, WARP):
            all_rows += from_lane(warp_prefix(counts[2 * bin]), WARP - 1)
    for bin in range(lane(), BINS, WARP):
        place = 2 * (int(order[bin]) if is_category else bin)
        own = cells + place
        gradient = from_lane(gradient, WARP - 1) + warp_prefix(own[GRADIENT])
        hessian = from_lane(hessian, WARP - 1) + warp_prefix(own[HESSIAN])
        right = _gain(gradients, rules, node, feature, missing, 2 * bin, gradient, hessian)
        left = _gain(gradients, rules, node, feature, missing, 2 * bin + 1, gradient, hessian)
        if rules.least_rows > 1:
            rows = from_lane(rows, WARP - 1) + warp_prefix(counts[place])
            if not has_enough_rows(rows, all_rows, rules.least_rows):
                right = 0.0
            with_missing = rows + counts[2 * MISSING_BIN]
            if not has_enough_rows(with_missing, all_rows, rules.least_rows):
                left = 0.0
        best = maximum(best, maximum(right, left))
        if cutoff > 0.0:
            winner = warp_min(bin if best >= cutoff else BINS)
            if winner == bin:
                candidate = 2 * bin + int(right < cutoff)
                record_split(tree, gradients, node, feature, candidate, gradient, hessian, missing)
                record_gain(gradients, rules, tree, growth, node, left if right < cutoff else right)
            if winner < BINS:
                break
    if is_category and cutoff > 0.0:
        record_set(tree, node, ranks, present)
    return warp_max(best)


def rate_features(
    columns: Columns, gradients: Gradients, rules: Rules, tree: Trees, growth: Growth, batch: Batch
) -> None:
    """Fill ``feature_gains``. A sibling's warp first subtracts its histogram into being."""
    for item in range(grid_warp(), node_count(growth, batch) * rules.features, grid_warps()):
        place = quotient(item, rules.features)
        feature = item - place * rules.features
        node = first_node(growth, batch) + place
        job = place >> batch.subtract
        own = first_cell(rules, searched_slot(gradients, growth, batch, node), feature)
        if node != job_node(growth, batch, job):
            built = first_cell(rules, job_slot(growth, batch, job), feature)
            for cell in range(lane(), FEATURE_CELLS, WARP):
                gradients.histograms[own + cell] -= gradients.histograms[built + cell]
                if rules.least_rows > 1:
                    gradients.row_counts[own + cell] -= gradients.row_counts[built + cell]
            jit.syncwarp()
        gain = 0.0
        if is_searched(gradients, rules, batch.depth, node, feature):
            gain = _scan(columns, gradients, rules, tree, growth, node, feature, own, 0.0)
        if lane() == 0:
            gradients.feature_gains[item] = gain


def choose_splits(
    columns: Columns, gradients: Gradients, rules: Rules, tree: Trees, growth: Growth, batch: Batch
) -> None:
    """Take each node's first feature that ties with the best, and scan it again to find the bin."""
    for place in range(grid_warp(), node_count(growth, batch), grid_warps()):
        node = first_node(growth, batch) + place
        slot = searched_slot(gradients, growth, batch, node)
        gains = gradients.feature_gains + place * rules.features
        best = 0.0
        for feature in range(lane(), rules.features, WARP):
            best = maximum(best, gains[feature])
        cutoff = warp_max(best) * TIE_FACTOR
        winner = lane()
        while winner < rules.features and gains[winner] < cutoff:
            winner += WARP
        winner = warp_min(winner)
        jit.syncwarp()
        if lane() == 0:
            gradients.slot[node] = slot
        if cutoff > 0.0:
            cell = first_cell(rules, slot, winner)
            _scan(columns, gradients, rules, tree, growth, node, winner, cell, cutoff)
        elif lane() == 0:
            record_gain(gradients, rules, tree, growth, node, 0.0)


def value_children(gradients: Gradients, rules: Rules, tree: Trees, growth: Growth) -> None:
    first = level_start(growth, -1)
    for node in range(first + grid_thread(), level_start(growth, 0), grid_threads()):
        pass_sums(gradients, rules, tree, growth, node)
