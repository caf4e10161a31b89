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
    from_last_thread,
    grid_thread,
    grid_threads,
    quotient,
    thread,
)
from gpuboost._kernels.newton_nodes import first_cell, job_count, job_node, job_slot
from gpuboost._kernels.nodes import row_count
from gpuboost._kernels.records import (
    BLOCK_FEATURES,
    FEATURE_CELLS,
    GRADIENT,
    Batch,
    Gradients,
    Growth,
    Rules,
)
from gpuboost._kernels.routing import first_above

THREADS = 512
_CHANNEL_CELLS = BINS * BLOCK_FEATURES
_SHARED_CELLS = 2 * _CHANNEL_CELLS
SHARED_BYTES = 4 * _SHARED_CELLS
LEAST_SHARE_ROWS = 1024
"""With fewer, flushing would cost more than summing."""
# A flush counts as this many rows, so that many small nodes spread over the grid.
_FLUSH_ROWS = 256
_ROW_WORD_BITS = 3
_ROWS_AT_ONCE = np.int32(THREADS // ROW_WORDS)


def plan_histograms(
    gradients: Gradients, rules: Rules, growth: Growth, batch: Batch, work_ends: Array
) -> None:
    """Clear the jobs' slots, and list where each job ends on the line of work."""
    jobs = job_count(growth, batch)
    first = first_cell(rules, job_slot(growth, batch, 0), 0)
    for cell in range(grid_thread(), first_cell(rules, jobs, 0), grid_threads()):
        gradients.histograms[first + cell] = 0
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
            _flush(shared, width, cells)
        begin = work_ends[job]
        job += 1


def _sum_rows(
    words: Array, width: int, rows: Array, count: int, pairs: Array, shared: Array, cells: Array
) -> None:
    """Row numbers are loaded two turns ahead and their data one, to hide the latency of both."""
    word = thread() & (ROW_WORDS - 1)
    index = np.int32(thread() >> _ROW_WORD_BITS)
    last = np.int32(count - 1)
    if word * WORD_BINS >= width or index > last:
        return
    own_words = words + word
    next_bins = own_words[rows[index] * ROW_WORDS]
    next_pair = pairs[rows[index]]
    next_row = rows[min(index + _ROWS_AT_ONCE, last)]
    while index <= last:
        bins = next_bins
        pair = next_pair
        index += _ROWS_AT_ONCE
        next_bins = own_words[next_row * ROW_WORDS]
        next_pair = pairs[next_row]
        next_row = rows[min(index + _ROWS_AT_ONCE, last)]
        # All eight additions are in flight before one branch asks whether any of them wrapped.
        wraps = np.uint32(0)
        for turn in jit.range(WORD_BINS, unroll=True):
            cell = _shared_cell(_feature(turn), _bin(bins, turn), GRADIENT)
            wraps = _add(shared, cell, np.uint32(gradient_of(pair)), wraps)
            wraps = _add(shared, cell + _CHANNEL_CELLS, np.uint32(hessian_of(pair)), wraps)
        if wraps != 0:
            _pay_carries(cells, width, bins, pair, wraps)


def _feature(turn: int) -> Value:
    """Return the feature, within the block, that this thread adds to in the given turn."""
    byte = (turn + (thread() >> _ROW_WORD_BITS)) & (WORD_BINS - 1)
    return np.int32((thread() & (ROW_WORDS - 1)) * WORD_BINS + byte)


def _bin(bins: Value, turn: int) -> Value:
    byte = _feature(turn) & (WORD_BINS - 1)
    return np.int32((bins >> np.uint32(8 * byte)) & np.uint32(BINS - 1))


def _shared_cell(feature: Value, bin: Value, channel: int) -> Value:
    return np.int32(channel * _CHANNEL_CELLS + bin * BLOCK_FEATURES + feature)


def _add(shared: Array, cell: Value, value: Value, wraps: Value) -> Value:
    """Add to a signed 32-bit cell, and shift into ``wraps`` a bit that says if it overflowed."""
    before = jit.atomic_add(shared, cell, value)
    after = before + value
    return (wraps << np.uint32(1)) | (((before ^ after) & (value ^ after)) >> np.uint32(31))


def _pay_carries(cells: Array, width: int, bins: Value, pair: int, wraps: Value) -> None:
    """Put into global memory the 2**32 that each overflow lost."""
    for addition in jit.range(2 * WORD_BINS, unroll=False):
        turn = addition >> 1
        channel = addition & 1
        if (wraps >> (2 * WORD_BINS - 1 - addition)) & 1 == 1 and _feature(turn) < width:
            carry = -(1 << 32) if channel == GRADIENT and pair < 0 else 1 << 32
            cell = _feature(turn) * FEATURE_CELLS + 2 * _bin(bins, turn) + channel
            jit.atomic_add(cells, cell, np.uint64(carry))


def _flush(shared: Array, width: int, cells: Array) -> None:
    """Four lanes fill a sector of global memory with two bins, and a warp takes eight features."""
    for item in range(thread(), _SHARED_CELLS, THREADS):
        channel = item & 1
        feature = (item >> 2) & (BLOCK_FEATURES - 1)
        bin = ((item >> 7) << 1) + ((item >> 1) & 1)
        cell = _shared_cell(feature, bin, channel)
        value = int(np.int32(shared[cell]))
        if value != 0 and feature < width:
            shared[cell] = np.uint32(0)
            jit.atomic_add(cells, feature * FEATURE_CELLS + 2 * bin + channel, np.uint64(value))
