"""Sum gradient pairs by node, feature and bin.

The rows of all jobs and feature blocks form one line of work, cut evenly among the tasks. A task
whose share starts in the middle of a histogram sums that part into a spare of its own, which
`add_spares` then adds in. So no two tasks write to the same cells.

Where nodes are small, moving histograms between cores would cost more than summing them. Each task
then takes its own features of every job, as it does in the search.
"""

from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.fixed_point import gradient_of, hessian_of
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.cpu.intrinsics import add_two, advance, prefetch, scratch
from gpuboost._kernels.cpu.shares import has_features_for, overlap, share
from gpuboost._kernels.newton_nodes import first_cell, job_count, job_node, job_slot
from gpuboost._kernels.nodes import row_count
from gpuboost._kernels.records import (
    BLOCK_FEATURES,
    FEATURE_CELLS,
    Batch,
    Gradients,
    Growth,
    Rules,
)

BLOCK_CELLS = BLOCK_FEATURES * FEATURE_CELLS
# With a stride of 256, the same bin of every feature would fall in one cache set.
_STRIDE = BINS + 8
_PACKED_CELLS = BLOCK_FEATURES * _STRIDE
_UNROLL = 4
_PREFETCH_ROWS = 32
_LANE_LIMIT = 1 << 31
# Packed sums pay only if this many rows fit between two flushes.
_LEAST_PACKED_ROWS = 256
# Clearing and writing a histogram costs about as much as summing this many rows.
_SETUP_ROWS = 128
# The mean size of a job below which tasks divide the features.
_SMALL_JOB_ROWS = 8192


class Spares(NamedTuple):
    cells: Array  # int64 [task, BLOCK_CELLS]
    target: Array  # int64 [task]: the cell of the histograms at which the spare belongs
    size: Array  # int64 [task]: the cells in use


def build_histograms(
    task: int,
    tasks: int,
    blocks: Array,
    bin_counts: Array,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
    spares: Spares,
) -> None:
    jobs = job_count(growth, batch)
    total = 0
    for job in range(jobs):
        total += (row_count(growth, job_node(growth, batch, job)) + _SETUP_ROWS) * rules.features
    spares.size[task] = 0
    if has_features_for(tasks, rules.features) and total < jobs * _SMALL_JOB_ROWS * rules.features:
        begin, end = share(task, tasks, rules.features)
        _sum_features(blocks, bin_counts, gradients, rules, growth, batch, begin, end)
        return
    begin, end = share(task, tasks, total)
    offset = 0
    for job in range(jobs):
        node = job_node(growth, batch, job)
        size = row_count(growth, node)
        rows = _rows_of(gradients, growth, batch, node)
        for feature in range(0, rules.features, BLOCK_FEATURES):
            width = min(BLOCK_FEATURES, rules.features - feature)
            first, last = overlap(begin, end, offset, size + _SETUP_ROWS, width)
            offset += (size + _SETUP_ROWS) * width
            if first == last:
                continue
            cell = first_cell(rules, job_slot(growth, batch, job), feature)
            cells = advance(gradients.histograms, cell)
            if first > 0:
                cells = advance(spares.cells, task * BLOCK_CELLS)
                spares.target[task] = cell
                spares.size[task] = width * FEATURE_CELLS
            block = advance(blocks, feature * gradients.rows)
            count = min(last, size) - min(first, size)
            counts, part = advance(bin_counts, feature), advance(rows, first)
            _sum_block(block, width, counts, part, count, gradients, rules, cells)


def _rows_of(gradients: Gradients, growth: Growth, batch: Batch, node: int) -> Array:
    return advance(growth.row_order, (batch.depth & 1) * gradients.rows + growth.start[node])


def _sum_features(
    blocks: Array,
    bin_counts: Array,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
    begin: int,
    end: int,
) -> None:
    for job in range(job_count(growth, batch)):
        node, feature = job_node(growth, batch, job), begin
        rows, size = _rows_of(gradients, growth, batch, node), row_count(growth, node)
        while feature < end:
            lane = feature % BLOCK_FEATURES
            width = min(BLOCK_FEATURES - lane, end - feature)
            block = advance(blocks, (feature - lane) * gradients.rows + lane)
            cells = advance(
                gradients.histograms, first_cell(rules, job_slot(growth, batch, job), feature)
            )
            _sum_block(
                block, width, advance(bin_counts, feature), rows, size, gradients, rules, cells
            )
            feature += width


def _sum_block(
    block: Array,
    width: int,
    bin_counts: Array,
    rows: Array,
    count: int,
    gradients: Gradients,
    rules: Rules,
    out: Array,
) -> None:
    for lane in range(width):
        clear_feature(advance(out, lane * FEATURE_CELLS), bin_counts[lane])
    if min(count, _LANE_LIMIT >> rules.mean_bits) >= _LEAST_PACKED_ROWS:
        _sum_packed(block, width, bin_counts, rows, count, gradients.pairs, out)
    else:
        _sum_wide(block, width, rows, count, gradients.pairs, out)


def clear_feature(cells: Array, bins: int) -> None:
    for cell in range(2 * bins):
        cells[cell] = 0
    for cell in range(2 * MISSING_BIN, 2 * BINS):
        cells[cell] = 0


def _fetch_ahead(block: Array, rows: Array, index: int, count: int, pairs: Array) -> None:
    upcoming = rows[min(index + _PREFETCH_ROWS, count - 1)]
    prefetch(block, upcoming * BLOCK_FEATURES)
    prefetch(pairs, upcoming)


def _sum_wide(block: Array, width: int, rows: Array, count: int, pairs: Array, out: Array) -> None:
    """Add each row straight into the two 64-bit cells of its bins."""
    for index in range(count):
        _fetch_ahead(block, rows, index, count, pairs)
        pair = pairs[rows[index]]
        bins = advance(block, rows[index] * BLOCK_FEATURES)
        for group in range(BLOCK_FEATURES // _UNROLL):
            if (group + 1) * _UNROLL > width:
                break
            for lane in range(group * _UNROLL, (group + 1) * _UNROLL):
                _add_wide(out, bins, lane, pair)
        for lane in range(width & -_UNROLL, width):
            _add_wide(out, bins, lane, pair)


def _add_wide(out: Array, bins: Array, lane: int, pair: int) -> None:
    cells = advance(out, lane * FEATURE_CELLS + 2 * np.int64(bins[lane]))
    add_two(cells, gradient_of(pair), hessian_of(pair))


def _sum_packed(
    block: Array, width: int, bin_counts: Array, rows: Array, count: int, pairs: Array, out: Array
) -> None:
    """Add whole pairs, one addition a cell, and flush before either half could overflow.

    Up to three bins past ``width`` are read, and summed where nothing reads them.
    """
    packed = scratch(np.int64, _PACKED_CELLS)
    for cell in range(width * _STRIDE):
        packed[cell] = 0
    index = 0
    while index < count:
        gradient_load = 0
        hessian_load = 0
        while index < count:
            _fetch_ahead(block, rows, index, count, pairs)
            pair = pairs[rows[index]]
            gradient_load += abs(gradient_of(pair))
            hessian_load += hessian_of(pair)
            if (gradient_load | hessian_load) >= _LANE_LIMIT:
                break
            bins = advance(block, rows[index] * BLOCK_FEATURES)
            for group in range(BLOCK_FEATURES // _UNROLL):
                if group * _UNROLL >= width:
                    break
                for lane in range(group * _UNROLL, (group + 1) * _UNROLL):
                    packed[lane * _STRIDE + np.int64(bins[lane])] += pair
            index += 1
        _flush(packed, width, bin_counts, out)


def _flush(packed: Array, width: int, bin_counts: Array, out: Array) -> None:
    for lane in range(width):
        sums = advance(packed, lane * _STRIDE)
        cells = advance(out, lane * FEATURE_CELLS)
        for bin in range(bin_counts[lane]):
            _flush_bin(sums, bin, cells)
        _flush_bin(sums, MISSING_BIN, cells)


def _flush_bin(sums: Array, bin: int, cells: Array) -> None:
    pair = sums[bin]
    sums[bin] = 0
    cells[2 * bin] += gradient_of(pair)
    cells[2 * bin + 1] += hessian_of(pair)


def add_spares(task: int, tasks: int, spares: Spares, histograms: Array) -> None:
    begin, end = share(task, tasks, BLOCK_CELLS)
    for owner in range(tasks):
        source = advance(spares.cells, owner * BLOCK_CELLS)
        target = advance(histograms, spares.target[owner])
        for cell in range(begin, min(end, spares.size[owner])):
            target[cell] += source[cell]
