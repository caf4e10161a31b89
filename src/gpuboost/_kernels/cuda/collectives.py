"""A thread's place in the grid, and what warps and blocks do together.

Every thread of the warp or block must reach a collective. Grids are one-dimensional.
"""

import numpy as np
from cupyx import jit

from gpuboost._backend import Array
from gpuboost._formulas.elementary import maximum
from gpuboost._formulas.primitives import Value

WARP = 32
WARP_BITS = 5
_ALL_LANES = 0xFFFFFFFF


def thread() -> int:
    return int(jit.threadIdx.x)


def block_threads() -> int:
    return int(jit.blockDim.x)


def block() -> int:
    return int(jit.blockIdx.x)


def grid_blocks() -> int:
    return int(jit.gridDim.x)


def grid_thread() -> int:
    return block() * block_threads() + thread()


def grid_threads() -> int:
    return grid_blocks() * block_threads()


def lane() -> int:
    return thread() & (WARP - 1)


def grid_warp() -> int:
    return grid_thread() >> WARP_BITS


def grid_warps() -> int:
    return grid_threads() >> WARP_BITS


def is_last_thread() -> bool:
    return thread() == block_threads() - 1


def quotient(dividend: int, divisor: int) -> int:
    """Divide non-negative numbers below 2**52. ``//`` would need CuPy's headers."""
    return int(float(dividend) / float(divisor))


def from_lane(value: Value, source: int) -> Value:
    return jit.shfl_sync(_ALL_LANES, value, source, width=WARP)


def warp_max(value: Value) -> Value:
    for bit in jit.range(WARP_BITS, unroll=True):
        value = maximum(value, jit.shfl_xor_sync(_ALL_LANES, value, 1 << bit, width=WARP))
    return value


def warp_min(value: Value) -> Value:
    return -warp_max(-value)


def warp_prefix(value: int) -> int:
    """Return the sum over this lane and all before it."""
    for bit in jit.range(WARP_BITS, unroll=True):
        earlier = jit.shfl_up_sync(_ALL_LANES, value, np.uint32(1 << bit), width=WARP)
        if lane() >= (1 << bit):
            value += earlier
    return value


def block_prefix(value: int) -> int:
    """Return the sum over this thread and all before it."""
    warp_totals = jit.shared_memory(np.int64, WARP)
    total = warp_prefix(value)
    jit.syncthreads()
    if lane() == WARP - 1:
        warp_totals[thread() >> WARP_BITS] = total
    jit.syncthreads()
    for warp in range(thread() >> WARP_BITS):
        total += warp_totals[warp]
    return total


def from_last_thread(value: int) -> int:
    cell = jit.shared_memory(np.int64, 1)
    jit.syncthreads()
    if is_last_thread():
        cell[0] = value
    jit.syncthreads()
    return cell[0]


def block_sum(value: int) -> int:
    return from_last_thread(block_prefix(value))


def block_max(value: float) -> float:
    warp_peaks = jit.shared_memory(np.float64, WARP)
    peak = warp_max(value)
    jit.syncthreads()
    if lane() == 0:
        warp_peaks[thread() >> WARP_BITS] = peak
    jit.syncthreads()
    for warp in range(block_threads() >> WARP_BITS):
        peak = maximum(peak, warp_peaks[warp])
    return peak


def block_min(value: float) -> float:
    return -block_max(-value)


def add_block_sum(sums: Array, index: int, value: int) -> None:
    """Add with one atomic for the block. ``sums`` is a uint64 view, as 64-bit atomics need."""
    total = block_prefix(value)
    if is_last_thread():
        jit.atomic_add(sums, index, np.uint64(total))


def claim_places(cursors: Array, index: int, count: int, direction: int) -> int:
    """Move a cursor up (1) or down (-1) past the block's items, and return this thread's place."""
    through = block_prefix(count)
    start = 0
    if is_last_thread():
        moved = direction * through
        start = jit.atomic_add(cursors, index, moved) + min(moved, 0)
    return from_last_thread(start) + through - count
