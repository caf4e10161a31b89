"""Checked loads and stores."""

from numpy import int8, int16, int32, int64, uint64

from tests.emulator.intrinsics import inlined, pointer
from tests.emulator.layout import GLOBAL_OFFSET_BITS, WINDOW_OFFSET_BITS, Fault, Kind, Space
from tests.emulator.races import check_global, check_shared


@inlined
def locate(machine, step, address):
    """Return the fault that an access makes, if any, and its address on the host."""
    space = int64(step.space)
    if space == Space.GENERIC:
        space = Space.SHARED.value if 0 < address < 1 << 32 else Space.GLOBAL.value
    if space == Space.GLOBAL:
        regions = machine.arrays
        offset_bits = GLOBAL_OFFSET_BITS
    else:
        regions = machine.windows
        offset_bits = WINDOW_OFFSET_BITS
        address &= 0xFFFFFFFF
    number = address >> offset_bits
    offset = address & ((1 << offset_bits) - 1)
    region = regions[uint64(number if 0 <= number < len(regions) else 0)]
    host = region.host + offset
    if region.space != space or offset + (1 << step.size_bits) > region.size:
        return _out_of_bounds(space), host
    if host & (step.alignment - 1):
        return Fault.MISALIGNED_ACCESS, host
    if not region.writeable:
        return Fault.NONE if step.kind == Kind.LOAD else Fault.WRITE_TO_READ_ONLY_ARRAY, host
    if space == Space.SHARED:
        return check_shared(machine, step, host), host
    return check_global(machine, step, host), host


@inlined
def _out_of_bounds(space):
    if space == Space.GLOBAL:
        return Fault.GLOBAL_ACCESS_OUT_OF_BOUNDS
    if space == Space.SHARED:
        return Fault.SHARED_ACCESS_OUT_OF_BOUNDS
    return Fault.PARAMETER_ACCESS_OUT_OF_BOUNDS


@inlined
def load(host, size_bits):
    if size_bits == 3:
        return pointer(host, int64)[0]
    if size_bits == 2:
        return pointer(host, int32)[0]
    if size_bits == 1:
        return pointer(host, int16)[0]
    return pointer(host, int8)[0]


@inlined
def store(host, size_bits, value):
    if size_bits == 3:
        pointer(host, int64)[0] = value
    elif size_bits == 2:
        pointer(host, int32)[0] = int32(value)
    elif size_bits == 1:
        pointer(host, int16)[0] = int16(value)
    else:
        pointer(host, int8)[0] = int8(value)
