"""The records and codes that the Python side and the compiled interpreter share."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

WARP_SIZE = 32

# An address is a region's number followed by an offset. The offset has so many bits that a stray
# index stays clear of the next region. Shared and parameter addresses must fit in 32 bits.
GLOBAL_OFFSET_BITS = 40
WINDOW_OFFSET_BITS = 24

# Every thread's registers begin with these, in this order.
SPECIAL_REGISTERS = ("%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x", "%laneid")


class Space(IntEnum):
    GENERIC = auto()
    GLOBAL = auto()
    SHARED = auto()
    PARAM = auto()


class Kind(IntEnum):
    """What a step does. The three kinds of access also index a cell of the access history."""

    LOAD = 0
    STORE = 1
    ATOMIC = 2
    WRITE_BACK = auto()
    COMPUTE = auto()
    BRANCH = auto()
    SHUFFLE = auto()
    WARP_BARRIER = auto()
    BARRIER = auto()
    EXIT = auto()


class Shuffle(IntEnum):
    UP = auto()
    DOWN = auto()
    BFLY = auto()
    IDX = auto()


class Fault(IntEnum):
    NONE = 0
    GLOBAL_ACCESS_OUT_OF_BOUNDS = auto()
    SHARED_ACCESS_OUT_OF_BOUNDS = auto()
    PARAMETER_ACCESS_OUT_OF_BOUNDS = auto()
    MISALIGNED_ACCESS = auto()
    WRITE_TO_READ_ONLY_ARRAY = auto()
    UNINITIALISED_SHARED_READ = auto()
    SHARED_RACE = auto()
    GLOBAL_RACE = auto()
    BARRIER_DIVERGENCE = auto()
    WARP_DIVERGENCE = auto()
    INSTRUCTION_BUDGET_EXCEEDED = auto()


def _record(dtype, *names):
    return [(name, dtype) for name in names]


# One array or parameter. `host` is the real address of its first byte.
REGION = np.dtype(_record(np.int64, "host", "size", "writeable", "space"))

# `result`, a shuffle's second result `flag`, and the sources `a` to `d` number registers. A
# register may hold junk above its width, so a reader extends it: left and back by `shift`, then
# `mask`. `offset` is added to an address, or is the step that a branch goes to.
STEP = np.dtype(
    _record(np.int64, "mask", "offset")
    + _record(np.uint32, "result", "flag", "a", "b", "c", "d")
    + _record(np.uint8, "kind", "operation", "shift", "signed", "space", "size_bits", "alignment"),
    align=True,
)

# The launch, the thread that is running, and when each enclosing stretch of the schedule began.
STATE = np.dtype(
    _record(np.int64, "blocks", "threads", "budget", "shared_host", "shared_cell_bits")
    + _record(np.int64, "block", "thread")
    + _record(np.int64, "launch_start", "block_start", "barrier_start", "warp_start", "now")
)


class Machine(NamedTuple):
    """Everything that a launch reads and writes."""

    state: np.void  # STATE
    steps: np.ndarray  # STEP
    registers: np.ndarray  # int64 [thread, register]
    positions: np.ndarray  # int64 [thread], the step that each thread ran last
    arrays: np.ndarray  # REGION, in global memory
    windows: np.ndarray  # REGION, the parameters and shared arrays
    global_history: np.ndarray  # int64 [cell, (load, store, atomic, address)]
    shared_history: np.ndarray  # int64 [cell, (load, store, atomic)]
