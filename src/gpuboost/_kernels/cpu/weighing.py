"""Put each node's rows in fixed point, and find its value. A node is one task's work."""

from gpuboost._backend import Array
from gpuboost._formulas.impurity import (
    amount_of,
    mass_of,
    mass_scale,
    mean_of,
    share_of,
    target_scale,
)
from gpuboost._formulas.primitives import to_integer
from gpuboost._kernels.cpu.intrinsics import CACHE_LINE, advance, bits_float, float_bits
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.impurity_nodes import record_node
from gpuboost._kernels.nodes import level_start, row_count
from gpuboost._kernels.records import Growth, Limits, Sample, Trees

# A node costs about as much as this many rows.
_SETUP_ROWS = 16
# Rows add to this many copies of the class totals in turn, so that few wait for the last sum.
_COPIES = 4
_MAGNITUDE = (1 << 63) - 1


def scratch_cells(limits: Limits) -> int:
    return _COPIES * limits.classes + CACHE_LINE


def weigh_nodes(
    task: int,
    tasks: int,
    sample: Sample,
    limits: Limits,
    tree: Trees,
    growth: Growth,
    all_rows: int,
    cells: Array,
) -> None:
    level = range(level_start(growth, 0), level_start(growth, 1))
    total = 0
    for node in level:
        total += row_count(growth, node) + _SETUP_ROWS
    begin, end = share(task, tasks, total)
    totals = advance(cells, task * scratch_cells(limits))
    offset = 0
    for node in level:
        cost = row_count(growth, node) + _SETUP_ROWS
        is_own = begin <= offset + cost // 2 < end
        offset += cost
        if not is_own:
            continue
        rows = advance(growth.row_order, (growth.depth[0] & 1) * all_rows + growth.start[node])
        scale = _set_masses(sample, rows, growth.start[node], row_count(growth, node))
        if limits.classes > 0:
            _weigh_classes(sample, limits, tree, growth, node, rows, scale, totals)
        else:
            _weigh_values(sample, limits, tree, growth, node, rows, scale)


def _set_masses(sample: Sample, rows: Array, start: int, count: int) -> float:
    """Return the scale. The weights wait in ``masses`` until it is known."""
    masses = advance(sample.masses, start)
    heaviest = 0
    for index in range(count):
        bits = float_bits(sample.weight[rows[index]])
        masses[index] = bits
        heaviest = max(heaviest, bits)
    scale = mass_scale(bits_float(heaviest), count)
    for index in range(count):
        masses[index] = mass_of(bits_float(masses[index]), scale)
    return scale


def _weigh_classes(
    sample: Sample,
    limits: Limits,
    tree: Trees,
    growth: Growth,
    node: int,
    rows: Array,
    scale: float,
    totals: Array,
) -> None:
    """Number only the classes in the node, which in a deep tree are few."""
    count = row_count(growth, node)
    masses = advance(sample.masses, growth.start[node])
    numbers = advance(sample.amounts, growth.start[node])
    for cell in range(_COPIES * limits.classes):
        totals[cell] = 0
    mass = 0
    for index in range(count):
        numbers[index] = to_integer(sample.target[rows[index]])
    for index in range(count):
        totals[numbers[index] * _COPIES + (index & (_COPIES - 1))] += masses[index]
        mass += masses[index]
    channels = 0
    for number in range(limits.classes):
        total = 0
        for copy in range(_COPIES):
            total += totals[number * _COPIES + copy]
        tree.value[node * limits.classes + number] = share_of(total, mass)
        totals[number] = channels
        channels += total > 0
    if 1 < channels < limits.classes:
        for index in range(count):
            numbers[index] = totals[numbers[index]]
    record_node(sample, limits, growth, node, mass, scale, 1.0, channels * (channels > 1))


def _ordered(bits: int) -> int:
    """Turn a float's bits into an integer that orders as the float does, and back."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _weigh_values(
    sample: Sample,
    limits: Limits,
    tree: Trees,
    growth: Growth,
    node: int,
    rows: Array,
    scale: float,
) -> None:
    count = row_count(growth, node)
    masses = advance(sample.masses, growth.start[node])
    amounts = advance(sample.amounts, growth.start[node])
    low, high = _MAGNITUDE, -_MAGNITUDE
    for index in range(count):
        bits = float_bits(sample.target[rows[index]])
        amounts[index] = bits
        low = min(low, _ordered(bits))
        high = max(high, _ordered(bits))
    lowest, highest = bits_float(_ordered(low)), bits_float(_ordered(high))
    own_scale = target_scale(lowest, highest)
    mass = 0
    total = 0
    for index in range(count):
        amount = amount_of(bits_float(amounts[index]), masses[index], lowest, own_scale)
        amounts[index] = amount
        mass += masses[index]
        total += amount
    tree.value[node] = mean_of(total, mass, lowest, own_scale)
    record_node(sample, limits, growth, node, mass, scale, own_scale, int(lowest < highest))
