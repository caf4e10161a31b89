"""Search histograms for the best splits."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.primitives import to_float
from gpuboost._formulas.random import feature_is_sampled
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
from gpuboost._kernels import newton_nodes as nodes
from gpuboost._kernels.nodes import is_split
from gpuboost._kernels.records import GRADIENT, HESSIAN, Batch, Workspace
from gpuboost._kernels.reference.categories import order_of, record_set
from gpuboost._kernels.reference.histograms import histogram_at
from gpuboost._kernels.reference.partition import level_nodes


def find_splits(work: Workspace, batch: Batch) -> None:
    gradients, growth = work.gradients, work.growth
    first = int(nodes.first_node(growth, batch))
    for place in range(int(nodes.node_count(growth, batch))):
        node = first + place
        slot = int(nodes.searched_slot(gradients, growth, batch, node))
        built_slot = int(nodes.job_slot(growth, batch, place >> batch.subtract))
        kinds = (False, True) if work.rules.least_rows > 1 else (False,)
        tables = [histogram_at(work, slot, of_rows) for of_rows in kinds]
        if slot != built_slot:
            for table, of_rows in zip(tables, kinds, strict=True):
                table[...] -= histogram_at(work, built_slot, of_rows)
        gradients.slot[node] = slot
        _search(work, batch.depth, node, tables)


def _search(work: Workspace, depth: int, node: int, tables: list[Array]) -> None:
    """Any counts of rows become the last channel."""
    xp = backend_of(tables[0]).xp
    shape = (work.rules.features, -1, 2)
    by_bin = xp.concat([xp.reshape(cells, shape)[:, :BINS, :] for cells in tables], axis=2)
    histogram, orders = xp.asarray(by_bin, copy=True), {}
    l2 = work.rules.reg_lambda * work.gradients.scales[HESSIAN]
    for feature in map(int, xp.nonzero(work.columns.is_category)[0]):
        sums = by_bin[feature, ...]
        keys = category_key(to_float(sums[:, GRADIENT]), to_float(sums[:, HESSIAN]), l2)
        orders[feature] = order_of(keys)
        histogram[feature, ...] = xp.take(sums, orders[feature], axis=0)
    below = xp.cumulative_sum(histogram, axis=1)
    missing = histogram[:, MISSING_BIN, :]
    gains = xp.reshape(_gains(work, depth, node, below, missing), (-1,))
    winner = int(xp.argmax(xp.astype(gains >= xp.max(gains) * TIE_FACTOR, xp.int8)))
    feature, candidate = divmod(winner, 2 * BINS)
    gradient, hessian = xp.unstack(below[feature, candidate >> 1, :2])
    nodes.record_split(
        work.tree, work.gradients, node, feature, candidate, gradient, hessian, missing[feature, :]
    )
    nodes.record_gain(work.gradients, work.rules, work.tree, work.growth, node, gains[winner])
    if feature in orders and is_split(work.tree, node):
        record_set(work.tree, node, orders[feature], by_bin[feature, :, HESSIAN])


def _gains(work: Workspace, depth: int, node: int, below: Array, missing: Array) -> Array:
    """Return the gain of every split as [feature, last left bin, whether missing goes left]."""
    backend = backend_of(below)
    xp, rules, gradients = backend.xp, work.rules, work.gradients
    moved = missing[:, None, None, :] * backend.arange(2)[:, None]
    left = to_float(below[:, :, None, :]) + to_float(moved)
    gains = split_gain(
        left[..., GRADIENT],
        left[..., HESSIAN],
        to_float(work.gradients.gradient[node]),
        to_float(work.gradients.hessian[node]),
        rules.reg_alpha * gradients.scales[GRADIENT],
        rules.reg_lambda * gradients.scales[HESSIAN],
        nodes.least_hessian(gradients, rules),
    )
    if rules.is_bounded:
        directions = to_float(rules.directions)[:, None, None]
        sums = (left[..., GRADIENT], left[..., HESSIAN])
        bounded = nodes.gain_within_bounds(gradients, rules, node, directions, *sums)
        gains = xp.where(gains > 0.0, bounded, 0.0)
    if rules.least_rows > 1:
        rows = int(below[0, -1, -1])
        gains = xp.where(has_enough_rows(left[..., -1], rows, rules.least_rows), gains, 0.0)
    present = to_float(work.gradients.hessian[node] - missing[:, HESSIAN])[:, None]
    allowed = is_threshold(backend.arange(BINS) == LAST_BIN, to_float(below[..., HESSIAN]), present)
    if rules.node_features < rules.features:
        features = backend.arange(rules.features)
        allowed &= feature_is_sampled(int(gradients.key[0]), depth, node, features, rules)[:, None]
    for feature in range(rules.features if rules.group_words > 0 else 0):
        allowed[feature, :] &= bool(nodes.may_interact(gradients, rules, node, feature))
    return xp.where(allowed[:, :, None], gains, 0.0)


def value_children(work: Workspace) -> None:
    for node in level_nodes(work.growth, -1):
        nodes.pass_sums(work.gradients, work.rules, work.tree, work.growth, node)
