"""Sum gradient pairs by node, feature and bin.

The grid is fixed, and reads its work from the device: the rows of all jobs form one line, cut
evenly among the thread blocks of each feature block. A thread block sums in shared memory, as
32-bit cells [gradient | hessian, bin, 32 features], so each feature owns a bank. Eight threads
share a row, and the four rows of a warp start at different bytes of their words. No two lanes
then meet in a bank, whatever the data.
"""

import numpy as np
from cupyx import jit

from gpuboost._backend import Array
from gpuboost._formulas.fixed_point import gradient_of, hessian_of
from gpuboost._formulas.primitives import Value
from gpuboost._formulas.splits import BINS
from gpuboost._kernels.cuda.binning import ROW_WORDS, WORD_BINS
from gpuboost._kernels.cuda.collectives import (
    block,
    block_prefix,
    block_threads,
    first_above,
    from_last_thread,
    grid_thread,
    grid_threads,
    quotient,
    thread,
)
from gpuboost._kernels.nodes import first_cell, job_count, job_node, job_slot, row_count
from gpuboost._kernels.records import (
    BLOCK_FEATURES,
    FEATURE_CELLS,
    GRADIENT,
    HESSIAN,
    Batch,
    Gradients,
    Growth,
    Rules,
)

THREADS = 512
_CHANNEL_CELLS = BINS * BLOCK_FEATURES
_SHARED_CELLS = 2 * _CHANNEL_CELLS
SHARED_BYTES = 4 * _SHARED_CELLS
LEAST_SHARE_ROWS = 1024
"""With fewer, flushing would cost more than summing."""
# A flush counts as this many rows, so that many small nodes spread over the grid.
_FLUSH_ROWS = 256
_ROW_WORD_BITS = 3
_ROWS_AT_ONCE = THREADS // ROW_WORDS


def plan_histograms(rules: Rules, growth: Growth, batch: Batch, work_ends: Array) -> None:
    """Clear the jobs' slots, and list where each job ends on the line of work."""
    jobs = job_count(growth, batch)
    first = first_cell(rules, job_slot(growth, batch, 0), 0)
    for cell in range(grid_thread(), first_cell(rules, jobs, 0), grid_threads()):
        growth.histograms[first + cell] = 0
    if block() > 0:
        return
    done = 0
    for tile in range(0, jobs, block_threads()):
        job = tile + thread()
        work = 0
        if job < jobs:
            work = row_count(growth, job_node(growth, batch, job)) + _FLUSH_ROWS
        end = done + block_prefix(work)
        if job < jobs:
            work_ends[job] = end
        done = from_last_thread(end)


def build_histograms(
    words: Array,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
    work_ends: Array,
    sums: Array,
    shares: int,
) -> None:
    """``words`` is the feature blocks as uint32, and ``sums`` the histograms as uint64."""
    shared = jit.shared_memory(np.uint32, None)
    jobs = job_count(growth, batch)
    if jobs == 0:
        return
    feature_block = quotient(block(), shares)
    size = max(quotient(work_ends[jobs - 1], shares) + 1, LEAST_SHARE_ROWS)
    begin = (block() - feature_block * shares) * size
    end = min(begin + size, work_ends[jobs - 1])
    if begin >= end:
        return
    for cell in range(thread(), _SHARED_CELLS, THREADS):
        shared[cell] = np.uint32(0)
    feature = feature_block * BLOCK_FEATURES
    width = min(BLOCK_FEATURES, rules.features - feature)
    block_words = words + feature_block * gradients.rows * ROW_WORDS
    job = first_above(work_ends, 0, jobs, begin)
    while begin < end:
        node = job_node(growth, batch, job)
        job_begin = work_ends[job] - row_count(growth, node) - _FLUSH_ROWS
        count = min(end - job_begin, row_count(growth, node)) - (begin - job_begin)
        if count > 0:
            place = (batch.depth & 1) * gradients.rows + growth.start[node] + begin - job_begin
            cells = sums + first_cell(rules, job_slot(growth, batch, job), feature)
            jit.syncthreads()
            rows = growth.row_order + place
            _sum_rows(block_words, width, rows, count, gradients.pairs, shared, cells)
            jit.syncthreads()
            _flush(shared, cells)
        begin = work_ends[job]
        job += 1


def _sum_rows(
    words: Array, width: int, rows: Array, count: int, pairs: Array, shared: Array, cells: Array
) -> None:
    """Row numbers are loaded two turns ahead and their data one, to hide the latency of both."""
    word = thread() & (ROW_WORDS - 1)
    first = thread() >> _ROW_WORD_BITS
    if word * WORD_BINS >= width or first >= count:
        return
    next_bins = words[rows[first] * ROW_WORDS + word]
    next_pair = pairs[rows[first]]
    next_row = rows[min(first + _ROWS_AT_ONCE, count - 1)]
    for index in range(first, count, _ROWS_AT_ONCE):
        bins = next_bins
        pair = next_pair
        next_bins = words[next_row * ROW_WORDS + word]
        next_pair = pairs[next_row]
        next_row = rows[min(index + 2 * _ROWS_AT_ONCE, count - 1)]
        for turn in jit.range(WORD_BINS, unroll=True):
            byte = (turn + first) & (WORD_BINS - 1)
            bin = np.int32((bins >> np.uint32(8 * byte)) & np.uint32(BINS - 1))
            feature = np.int32(word * WORD_BINS + byte)
            if feature < width:
                _add(shared, cells, feature, bin, GRADIENT, np.int32(gradient_of(pair)))
                _add(shared, cells, feature, bin, HESSIAN, np.int32(hessian_of(pair)))


def _shared_cell(feature: Value, bin: Value, channel: int) -> Value:
    return np.int32(channel * _CHANNEL_CELLS) + bin * np.int32(BLOCK_FEATURES) + feature


def _add(
    shared: Array, cells: Array, feature: Value, bin: Value, channel: int, value: Value
) -> None:
    """Add in 32 bits. The one addition that wraps a cell pays the carry into global memory."""
    before = jit.atomic_add(shared, _shared_cell(feature, bin, channel), np.uint32(value))
    after = before + np.uint32(value)
    wrapped = (np.int32(before ^ after) & np.int32(np.uint32(value) ^ after)) < np.int32(0)
    if wrapped:
        carry = (1 << 32) if value > 0 else -(1 << 32)
        jit.atomic_add(cells, feature * FEATURE_CELLS + 2 * bin + channel, np.uint64(carry))


def _flush(shared: Array, cells: Array) -> None:
    """Four lanes fill a sector of global memory with two bins, and a warp takes eight features."""
    for item in range(thread(), _SHARED_CELLS, THREADS):
        channel = item & 1
        feature = (item >> 2) & (BLOCK_FEATURES - 1)
        bin = ((item >> 7) << 1) + ((item >> 1) & 1)
        cell = _shared_cell(feature, bin, channel)
        value = int(np.int32(shared[cell]))
        if value != 0:
            shared[cell] = np.uint32(0)
            jit.atomic_add(cells, feature * FEATURE_CELLS + 2 * bin + channel, np.uint64(value))
