"""Search nodes for the splits that lower impurity most, by sorting their rows.

`rate_cuts` and `best_cut` take raw values as well as bins, so they also make an exact stump.
"""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.impurity import CLOSE_FACTOR, NO_SPLIT, Criterion, is_allowed, split_code
from gpuboost._formulas.primitives import to_float, to_integer, where
from gpuboost._formulas.splits import BINS, MISSING_BIN, category_key, missing_goes_left
from gpuboost._kernels import impurity_nodes as nodes
from gpuboost._kernels.records import ImpurityWork
from gpuboost._kernels.reference.categories import order_of, record_set
from gpuboost._kernels.reference.groups import sums_by_key
from gpuboost._kernels.reference.partition import level_nodes, rows_of


class NodeRows(NamedTuple):
    """What is searched, as in `Sample` and `Limits`."""

    masses: Array
    amounts: Array
    classes: int
    least_mass: float = 1.0
    least_rows: int = 1


class Cut(NamedTuple):
    gain: float
    last_left: float
    first_right: float | None  # None if only missing values go right
    missing_left: bool


class Cuts(NamedTuple):
    """The cuts after each of the sorted values of some features."""

    values: Array  # float64 [feature, cut]
    gains: Array  # float64 [whether missing values go left, feature, cut]
    left_masses: Array  # int64, likewise


def rate_cuts(values: Array, rows: NodeRows, criterion: Criterion) -> Cuts:
    """Rate values [feature, row]. The masses and amounts may be [row] or [feature, row]."""
    xp = backend_of(values).xp
    order = xp.argsort(values, axis=1, stable=False)
    ranked, masses, amounts = (
        xp.take_along_axis(xp.broadcast_to(each, order.shape), order, axis=1)
        for each in (values, rows.masses, rows.amounts)
    )
    is_missing = xp.isnan(ranked)
    has_missing = bool(xp.any(is_missing))

    def sides(terms: Array) -> tuple[Array, Array]:
        left = xp.cumulative_sum(terms, axis=1)[None, ...]
        total = left[..., -1:]
        if has_missing:
            moved = xp.sum(xp.where(is_missing, terms, 0), axis=1, keepdims=True)
            left = xp.concat([left, left + moved])
        return left, total - left

    whole_masses = sides(masses)
    left_mass, right_mass = map(to_float, whole_masses)
    left_score = right_score = xp.zeros_like(left_mass)
    for terms in _channels(rows._replace(masses=masses, amounts=amounts)):
        left, right = map(to_float, sides(terms))
        left_score = criterion.fold(left_score, left, right, left_mass, right_mass)
        right_score = criterion.fold(right_score, right, left, right_mass, left_mass)
    allowed = is_allowed(left_mass, right_mass, rows.least_mass) & ~is_missing
    allowed[..., :-1] &= ranked[:, :-1] != ranked[:, 1:]
    if rows.least_rows > 1:
        allowed &= is_allowed(*sides(xp.ones_like(masses)), rows.least_rows)
    gains = criterion.combine(left_score, right_score, left_mass, right_mass)
    return Cuts(ranked, where(allowed, gains, NO_SPLIT), whole_masses[0])


def best_cut(
    values: Array, rows: NodeRows, criterion: Criterion, at_most: float | None = None
) -> Cut | None:
    """Try a cut after each distinct value [row], or only after the last that is ``at_most``."""
    backend = backend_of(values)
    xp, cuts = backend.xp, rate_cuts(values[None, :], rows, criterion)
    ranked, gains = cuts.values[0, :], cuts.gains[:, 0, :]
    if at_most is not None:
        is_drawn = backend.arange(values.shape[0]) == xp.count_nonzero(ranked <= at_most) - 1
        gains = where(is_drawn, gains, NO_SPLIT)
    best = float(xp.max(gains))
    if best == NO_SPLIT:
        return None
    winner = int(xp.argmax(xp.astype(xp.reshape(gains.T, (-1,)) >= best * CLOSE_FACTOR, xp.int8)))
    place, side = divmod(winner, gains.shape[0])
    left_masses, mass = cuts.left_masses[:, 0, place], int(cuts.left_masses[0, 0, -1])
    missing_mass = int(left_masses[-1] - left_masses[0])
    goes_left = missing_goes_left(side == 1, missing_mass, int(left_masses[side]), mass)
    following = float(ranked[place + 1])
    first_right = None if math.isnan(following) else following
    return Cut(best, float(ranked[place]), first_right, bool(goes_left))


def _channels(rows: NodeRows) -> Iterator[Array]:
    xp = backend_of(rows.amounts).xp
    if not rows.classes:
        yield rows.amounts
    for number in range(rows.classes):
        yield rows.masses * xp.astype(rows.amounts == number, xp.int64)


def category_order(bins: Array, rows: NodeRows, keys: Array | None = None) -> tuple[Array, Array]:
    """Return the bins in the order of their means, or of ``keys``, and the mass in each bin.

    With classes, the mean is the share of the node's heaviest. For two, that finds the best set.
    """
    xp = backend_of(bins).xp
    masses, *channels = sums_by_key(bins, BINS, chain([rows.masses], _channels(rows)))
    if keys is not None:
        return order_of(category_key(keys, to_float(masses > 0), 0.0)), masses
    heaviest = max(channels, key=lambda sums: int(xp.sum(sums)))
    return order_of(category_key(to_float(heaviest), to_float(masses), 0.0)), masses


def as_values(bins: Array) -> Array:
    return where(bins == MISSING_BIN, math.nan, to_float(bins))


def search_nodes(work: ImpurityWork, criterion: Criterion) -> None:
    sample, limits = work.sample, work.limits
    for node in level_nodes(work.growth, 0):
        best, key = 0, int(nodes.features_key(sample, node))
        for turn in range(limits.tree_features if sample.channels[node] > 0 else 0):
            if turn >= limits.node_features and best > 0:
                break
            feature = int(sample.features[int(nodes.feature_place(limits, key, turn))])
            best = max(best, _rate_feature(work, criterion, node, feature))
        sample.best[node] = best
        nodes.record_best(sample, limits, work.tree, work.growth, node)
        feature = int(work.tree.feature[node])
        if best > 0 and work.columns.is_category[feature] == 1:
            record_set(work.tree, node, *_category_order(work, node, feature))


def _node_bins(work: ImpurityWork, node: int, feature: int) -> Array:
    rows = rows_of(work.growth, int(work.growth.depth[0]), node)
    return to_integer(backend_of(rows).xp.take(work.columns.column(feature), rows))


def _node_rows(work: ImpurityWork, node: int) -> NodeRows:
    sample, limits, growth = work.sample, work.limits, work.growth
    places = slice(int(growth.start[node]), int(growth.stop[node]))
    least = (float(nodes.least_mass(sample, limits, growth, node)), limits.leaf_rows)
    return NodeRows(sample.masses[places], sample.amounts[places], limits.classes, *least)


def _category_order(work: ImpurityWork, node: int, feature: int) -> tuple[Array, Array]:
    bins, keys = _node_bins(work, node, feature), None
    if work.limits.random_thresholds:
        keys = nodes.random_category_key(work.sample, node, feature, backend_of(bins).arange(BINS))
    return category_order(bins, _node_rows(work, node), keys)


def _rate_feature(work: ImpurityWork, criterion: Criterion, node: int, feature: int) -> int:
    """Return the code of the feature's best split, or 0."""
    bins = _node_bins(work, node, feature)
    xp = backend_of(bins).xp
    if work.columns.is_category[feature] == 1:
        bins = xp.take(xp.argsort(_category_order(work, node, feature)[0]), bins)
    present = bins[bins != MISSING_BIN]
    drawn = None
    if work.limits.random_thresholds and present.shape[0] > 0:
        lowest, highest = int(xp.min(present)), int(xp.max(present))
        drawn = int(nodes.random_bin(work.sample, node, feature, lowest, highest))
    cut = best_cut(as_values(bins), _node_rows(work, node), criterion, drawn)
    if cut is None:
        return 0
    first_right = MISSING_BIN if cut.first_right is None else int(cut.first_right)
    bin = nodes.middle_bin(int(cut.last_left), first_right) if drawn is None else drawn
    return int(split_code(cut.gain, feature, bin, cut.missing_left))
