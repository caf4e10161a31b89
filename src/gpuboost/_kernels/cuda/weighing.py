"""Put each node's rows in fixed point, and find its value. A node is one block's work."""

from gpuboost._backend import Array
from gpuboost._formulas.elementary import maximum, minimum
from gpuboost._formulas.impurity import (
    amount_of,
    mass_of,
    mass_scale,
    mean_of,
    share_of,
    target_scale,
)
from gpuboost._kernels.cuda.collectives import (
    block,
    block_max,
    block_min,
    block_sum,
    block_threads,
    grid_blocks,
    thread,
)
from gpuboost._kernels.impurity_nodes import record_node
from gpuboost._kernels.nodes import level_start
from gpuboost._kernels.records import Growth, Limits, Sample, Trees


def weigh_nodes(sample: Sample, limits: Limits, tree: Trees, growth: Growth, rows: int) -> None:
    order = growth.row_order + (growth.depth[0] & 1) * rows
    for node in range(level_start(growth, 0) + block(), level_start(growth, 1), grid_blocks()):
        start = int(growth.start[node])
        stop = int(growth.stop[node])
        heaviest = 0.0
        lowest = sample.target[order[start]]
        highest = lowest
        for place in range(start + thread(), stop, block_threads()):
            heaviest = maximum(heaviest, sample.weight[order[place]])
            lowest = minimum(lowest, sample.target[order[place]])
            highest = maximum(highest, sample.target[order[place]])
        scale = mass_scale(block_max(heaviest), stop - start)
        lowest = block_min(lowest)
        highest = block_max(highest)
        mass = 0
        for place in range(start + thread(), stop, block_threads()):
            sample.masses[place] = mass_of(sample.weight[order[place]], scale)
            mass += sample.masses[place]
        mass = block_sum(mass)
        values = tree.value + node * tree.width
        own_scale = 1.0
        channels = 1
        if limits.classes > 0:
            channels = _weigh_classes(sample, limits, order, start, stop, mass, lowest, values)
        else:
            own_scale = target_scale(lowest, highest)
            _weigh_values(sample, order, start, stop, mass, lowest, own_scale, values)
        if thread() == 0:
            channels *= int(lowest < highest)
            record_node(sample, limits, growth, node, mass, scale, own_scale, channels)


def _weigh_classes(
    sample: Sample,
    limits: Limits,
    order: Array,
    start: int,
    stop: int,
    mass: int,
    number: float,
    values: Array,
) -> int:
    """Visit and renumber only the classes in the node, from ``number`` up. Return how many."""
    for absent in range(thread(), limits.classes, block_threads()):
        values[absent] = 0.0
    channels = 0
    while number < limits.classes:
        total = 0
        following = float(limits.classes)
        for place in range(start + thread(), stop, block_threads()):
            own = sample.target[order[place]]
            if own == number:
                sample.amounts[place] = channels
                total += sample.masses[place]
            elif own > number:
                following = minimum(following, own)
        total = block_sum(total)
        if thread() == 0:
            values[int(number)] = share_of(total, mass)
        number = block_min(following)
        channels += 1
    return channels


def _weigh_values(
    sample: Sample,
    order: Array,
    start: int,
    stop: int,
    mass: int,
    lowest: float,
    scale: float,
    values: Array,
) -> None:
    total = 0
    for place in range(start + thread(), stop, block_threads()):
        amount = amount_of(sample.target[order[place]], sample.masses[place], lowest, scale)
        sample.amounts[place] = amount
        total += amount
    total = block_sum(total)
    if thread() == 0:
        values[0] = mean_of(total, mass, lowest, scale)
