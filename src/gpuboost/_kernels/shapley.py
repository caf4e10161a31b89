"""Path-dependent TreeSHAP, as an integral that Gauss-Legendre quadrature takes exactly.

On the path to a leaf, let z be the share of training weight that passes a feature's splits, and
let o be 1 if the row passes them and else 0. With f(t) = z + (o - z) t, the leaf gives the feature

    value * integral from 0 to 1 of (o - z) / f(t) * (the product of all the features' f(t)).

One depth-first walk carries the product down to the leaves, and their weighted sum back up.
"""

from typing import NamedTuple

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_float, to_integer, where
from gpuboost._kernels.records import Columns, Trees
from gpuboost._kernels.routing import bin_at, sends_right

# A level of the walk's stack has these, and one slot for o.
_NODE, _FEATURE, _EARLIER, LEVEL_FACTS = 0, 1, 2, 3


class Model(NamedTuple):
    columns: Columns
    trees: Trees
    sources: Array  # int32 [feature]: its input column
    cover: Array  # float64 [node]
    first_output: int
    outputs: int
    points: Array  # float64 [point]
    weights: Array
    point_count: int


class Walks(NamedTuple):
    """A worker walks with ``lanes`` rows at a time."""

    workers: int
    lanes: int
    levels: int
    facts: Array  # int64 [worker, level, LEVEL_FACTS]
    shares: Array  # float64 [worker, level]: z, for the feature that leads to the level
    cells: Array  # float64: for each worker, level, slot and lane, o, the products and the sums
    worker_step: int
    slot_step: int
    out: Array  # float64 [output, input column, row]
    out_columns: int


def explain_rows(model: Model, walks: Walks, worker: int) -> None:
    for first in range(worker * walks.lanes, model.columns.rows, walks.workers * walks.lanes):
        for tree in range(model.trees.total):
            for place in range(model.trees.width):
                _walk(model, walks, worker, first, tree, place)


def _fact(walks: Walks, worker: int, level: int, which: int) -> int:
    return (worker * walks.levels + level) * LEVEL_FACTS + which


def _slot(model: Model, walks: Walks, worker: int, level: int, slot: int) -> int:
    """Slot 0 holds o. Each point then has one for its product, and one for its sum."""
    return (
        worker * walks.worker_step + (level * (2 * model.point_count + 1) + slot) * walks.slot_step
    )


def _walk(model: Model, walks: Walks, worker: int, first: int, tree: int, place: int) -> None:
    root = to_integer(model.trees.roots[tree])
    size = min(walks.lanes, model.columns.rows - first)
    output = model.first_output + tree * model.trees.width + place
    output -= model.outputs * to_integer(to_float(output) / to_float(model.outputs))
    walks.facts[_fact(walks, worker, 0, _NODE)] = root
    level = 0
    node = root
    while level > 0 or node == root:
        while model.trees.left[node] != 0:
            node = root + model.trees.left[node]
            level += 1
            _enter(model, walks, worker, first, size, level, node, node - root, place)
        # Right children are even.
        while level > 0 and ((walks.facts[_fact(walks, worker, level, _NODE)] - root) & 1) == 0:
            _leave(model, walks, worker, first, size, level, output)
            level -= 1
        if level == 0:
            break
        _leave(model, walks, worker, first, size, level, output)
        node = walks.facts[_fact(walks, worker, level, _NODE)] + 1
        _enter(model, walks, worker, first, size, level, node, node - root, place)


def _enter(
    model: Model,
    walks: Walks,
    worker: int,
    first: int,
    size: int,
    level: int,
    node: int,
    number: int,
    place: int,
) -> None:
    """Step down to a node, whose ``number`` counts from its root. Level 0 has o = z = 1."""
    parent = walks.facts[_fact(walks, worker, level - 1, _NODE)]
    feature = to_integer(model.trees.feature[parent])
    earlier = level - 1
    while earlier > 0 and walks.facts[_fact(walks, worker, earlier, _FEATURE)] != feature:
        earlier -= 1
    walks.facts[_fact(walks, worker, level, _NODE)] = node
    walks.facts[_fact(walks, worker, level, _FEATURE)] = feature
    walks.facts[_fact(walks, worker, level, _EARLIER)] = earlier
    is_right = (number & 1) == 0
    share = model.cover[node] / (model.cover[node] + model.cover[node + 1 - 2 * int(is_right)])
    before = walks.shares[worker * walks.levels + earlier]
    after = before * share
    walks.shares[worker * walks.levels + level] = after
    passes = _slot(model, walks, worker, level, 0)
    passed = _slot(model, walks, worker, earlier, 0)
    for lane in range(size):
        right = sends_right(model.trees, parent, bin_at(model.columns, feature, first + lane))
        walks.cells[passes + lane] = where(right == is_right, walks.cells[passed + lane], 0.0)
    value = 0.0
    if model.trees.left[node] == 0:
        value = model.trees.value[node * model.trees.width + place]
    for point in range(model.point_count):
        t = model.points[point]
        # The new f over the old, for a row that passes, and for one that fails just here.
        through = (after + (1.0 - after) * t) / (before + (1.0 - before) * t)
        stopped = (after - after * t) / (before + (1.0 - before) * t)
        above = _slot(model, walks, worker, level - 1, 2 * point + 1)
        own = _slot(model, walks, worker, level, 2 * point + 1)
        for lane in range(size):
            ratio = where(walks.cells[passed + lane] > 0.0, stopped, share)
            product = walks.cells[above + lane] * where(
                walks.cells[passes + lane] > 0.0, through, ratio
            )
            walks.cells[own + lane] = product
            walks.cells[own + walks.slot_step + lane] = product * value


def _leave(
    model: Model, walks: Walks, worker: int, first: int, size: int, level: int, output: int
) -> None:
    """Credit a level's feature with its (o - z) / f, less what its earlier split has taken."""
    earlier = walks.facts[_fact(walks, worker, level, _EARLIER)]
    column = model.sources[walks.facts[_fact(walks, worker, level, _FEATURE)]]
    before = walks.shares[worker * walks.levels + earlier]
    after = walks.shares[worker * walks.levels + level]
    passes = _slot(model, walks, worker, level, 0)
    passed = _slot(model, walks, worker, earlier, 0)
    out = (output * walks.out_columns + column) * model.columns.rows + first
    for point in range(model.point_count):
        t = model.points[point]
        taken = (1.0 - before) / (before + (1.0 - before) * t)
        through = model.weights[point] * ((1.0 - after) / (after + (1.0 - after) * t) - taken)
        stopped = model.weights[point] * (1.0 / (t - 1.0) - taken)
        above = _slot(model, walks, worker, level - 1, 2 * point + 2)
        own = _slot(model, walks, worker, level, 2 * point + 2)
        for lane in range(size):
            total = walks.cells[own + lane]
            credit = where(walks.cells[passed + lane] > 0.0, stopped, 0.0)
            walks.out[out + lane] += total * where(
                walks.cells[passes + lane] > 0.0, through, credit
            )
            walks.cells[above + lane] += total
