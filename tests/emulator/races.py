"""Find accesses to the same memory that nothing puts in order.

The schedule nests: a launch runs its blocks one at a time, a block runs its warps one at a time
from barrier to barrier, and a warp runs from one warp barrier to the next. Each of these stretches
starts at a later time, so the time of an access tells whether it is ordered with the present one.
A cell of history holds one stamp, time plus lane, for each kind of access. Time never goes back,
so history needs no clearing.
"""

from numpy import uint64

from tests.emulator.intrinsics import inlined
from tests.emulator.layout import WARP_SIZE, Fault, Kind

SEVERAL_LANES = WARP_SIZE  # A bit of the stamp that makes it differ from every single lane's.
TICK = 2 * WARP_SIZE
GLOBAL_CELL_BITS = 18
ADDRESS = 3  # Where a global cell says whose history it holds.


@inlined
def tick(state):
    state.now += TICK
    return state.now


@inlined
def _unordered(state, stamp, own, since):
    other_block = (stamp >= since) & (stamp < state.block_start)
    other_warp = (stamp >= state.barrier_start) & (stamp < state.warp_start)
    other_lane = (stamp >= state.now) & (stamp != own)
    return other_block | other_warp | other_lane


@inlined
def _record(state, cell, kind, since):
    """Stamp a cell, and return whether the access conflicts with one made after `since`."""
    own = state.now + (state.thread & (WARP_SIZE - 1))
    conflict = False
    for earlier in range(3):
        if cell[earlier] >= since and (earlier != kind or kind == Kind.STORE):
            conflict |= _unordered(state, cell[earlier], own, since)
    # An unordered stamp stays: whatever would race with this access also races with that one.
    keep = _unordered(state, cell[kind], own, since)
    cell[kind] = cell[kind] | SEVERAL_LANES if keep else own
    return conflict


@inlined
def check_shared(machine, step, host):
    """Check every cell that the access covers. A cell is the kernel's narrowest shared access."""
    state = machine.state
    first = (host - state.shared_host) >> state.shared_cell_bits
    for index in range(first, first + (1 << (step.size_bits - state.shared_cell_bits))):
        cell = machine.shared_history[uint64(index)]
        if step.kind != Kind.STORE and cell[Kind.STORE.value] < state.block_start:
            return Fault.UNINITIALISED_SHARED_READ
        if _record(state, cell, step.kind, state.block_start):
            return Fault.SHARED_RACE
    return Fault.NONE


@inlined
def check_global(machine, step, host):
    """Check against a table of fixed size, which can forget an access but never invents one."""
    element = host >> step.size_bits
    scattered = element + (element >> GLOBAL_CELL_BITS) * 162013  # 2**18 over the golden ratio
    cell = machine.global_history[uint64(scattered & ((1 << GLOBAL_CELL_BITS) - 1))]
    if cell[ADDRESS] != host:
        for kind in range(3):
            cell[kind] = 0
        cell[ADDRESS] = host
    if _record(machine.state, cell, step.kind, machine.state.launch_start):
        return Fault.GLOBAL_RACE
    return Fault.NONE
