"""The meaning of every instruction that computes one register from others.

`OPERATIONS` maps a pattern for the mnemonic to a function, whose parameters name the fields of
`Operands` that it needs. The decoder does float32 arithmetic in float64 and rounds afterwards,
which gives the same result for every operation here.

Fused, approximate and unrounded float instructions are left out on purpose: a GPU would not give
the CPU's bits for them, because the assembler may fuse an `add` or `mul` that lacks `.rn`.
"""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int32, int64, uint64

from tests.emulator.intrinsics import inlined, jump_table, reinterpret

LOW_WORD = 0xFFFFFFFF


class Operands(NamedTuple):
    a: int  # The first two sources, extended to 64 bits as the instruction's type says.
    b: int
    c: int  # The third and fourth, with junk above their width.
    d: int
    x: float  # The first two as float64.
    y: float
    count: int  # The second as a shift count.
    width: int  # The bits in the instruction's type.
    signed: bool


@inlined
def shift_left(value, count):
    return value << count if count < 64 else 0


@inlined
def shift_right(value, count):
    return int64(uint64(value) >> uint64(count)) if count < 64 else 0


@inlined
def low_bits(count):
    return shift_left(1, count) - 1


@inlined
def absolute(a):
    """Negate as unsigned, because numba may assume that signed arithmetic does not overflow."""
    return uint64(a) if a >= 0 else uint64(0) - uint64(a)


@inlined
def multiply_high(a, b, width, signed):
    if width < 64:
        return (a * b) >> width
    a_high = shift_right(a, 32)
    b_high = shift_right(b, 32)
    first = a_high * (b & LOW_WORD) + shift_right((a & LOW_WORD) * (b & LOW_WORD), 32)
    second = b_high * (a & LOW_WORD) + (first & LOW_WORD)
    high = a_high * b_high + shift_right(first, 32) + shift_right(second, 32)
    return high - ((a >> 63) & b) - ((b >> 63) & a) if signed else high


@inlined
def divide(a, b, signed):
    """Round towards zero. PTX leaves a quotient by zero unspecified."""
    if b == 0:
        return -1
    if not signed:
        return int64(uint64(a) // uint64(b))
    magnitude = int64(absolute(a) // absolute(b))
    return magnitude if (a < 0) == (b < 0) else -magnitude


@inlined
def extract_field(a, b, c, width, signed):
    start = b & 255
    length = c & 255
    kept = low_bits(max(min(length, width - start), 0))
    field = shift_right(a, start) & kept
    if signed and length > 0 and (a >> min(start + length - 1, width - 1)) & 1:
        return field | ~kept
    return field


@inlined
def insert_field(a, b, c, d):
    field = shift_left(low_bits(d & 255), c & 255)
    return (b & ~field) | (shift_left(a, c & 255) & field)


@inlined
def permute_bytes(a, b, c):
    result = 0
    for place in range(4):
        selector = c >> (4 * place)
        byte = ((b << 32 | a) >> (8 * (selector & 7))) & 255
        if selector & 8:
            byte = 255 * (byte >> 7)
        result |= byte << (8 * place)
    return result


@inlined
def look_up_logic(a, b, c, d):
    result = 0
    for row in range(8):
        if (d >> row) & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


@inlined
def count_ones(a):
    ones = 0
    for place in range(64):
        ones += (a >> place) & 1
    return ones


@inlined
def bit_length(a):
    length = 0
    while shift_right(a, length) != 0:
        length += 1
    return length


@inlined
def float_minimum(x, y):
    """Prefer a number to NaN, and -0 to +0."""
    return x if y != y or x < y or (x == y and math.copysign(1.0, x) < 0) else y


@inlined
def saturate(x, width, signed):
    """Convert a whole float to the nearest integer that the type can hold."""
    if x != x:
        return 1 << (width - 1)
    magnitude_bits = width - 1 if signed else width
    limit = 2.0**magnitude_bits
    if x >= limit:
        return low_bits(magnitude_bits)
    if x >= 0:
        return int64(uint64(x))
    return int64(max(x, -limit)) if signed else 0


@inlined
def float32_bits(value):
    return reinterpret(float32(value), int32)


INTEGER = r"[bsu](8|16|32|64)"
BITS = rf"({INTEGER}|pred)"

OPERATIONS = {
    rf"mov\.({BITS}|f32|f64)|cvta(\.to)?\.(global|shared)\.u64": lambda a: a,
    rf"selp\.({INTEGER}|f32|f64)": lambda a, b, c: a if c & 1 else b,
    # Integers
    rf"add\.{INTEGER}": lambda a, b: a + b,
    rf"sub\.{INTEGER}": lambda a, b: a - b,
    rf"mul\.(lo|wide)\.{INTEGER}": lambda a, b: a * b,
    rf"mad\.(lo|wide)\.{INTEGER}": lambda a, b, c: a * b + c,
    rf"mul\.hi\.{INTEGER}": multiply_high,
    rf"div\.{INTEGER}": divide,
    rf"rem\.{INTEGER}": lambda a, b, signed: a - b * divide(a, b, signed),
    rf"neg\.{INTEGER}": lambda a: -a,
    rf"abs\.{INTEGER}": absolute,
    r"min\.s\d+": lambda a, b: min(a, b),
    r"max\.s\d+": lambda a, b: max(a, b),
    r"min\.u\d+": lambda a, b: min(uint64(a), uint64(b)),
    r"max\.u\d+": lambda a, b: max(uint64(a), uint64(b)),
    rf"setp\.eq\.{INTEGER}": lambda a, b: a == b,
    rf"setp\.ne\.{INTEGER}": lambda a, b: a != b,
    r"setp\.lt\.s\d+": lambda a, b: a < b,
    r"setp\.le\.s\d+": lambda a, b: a <= b,
    r"setp\.gt\.s\d+": lambda a, b: a > b,
    r"setp\.ge\.s\d+": lambda a, b: a >= b,
    r"setp\.(lt|lo)\.u\d+": lambda a, b: uint64(a) < uint64(b),
    r"setp\.(le|ls)\.u\d+": lambda a, b: uint64(a) <= uint64(b),
    r"setp\.(gt|hi)\.u\d+": lambda a, b: uint64(a) > uint64(b),
    r"setp\.(ge|hs)\.u\d+": lambda a, b: uint64(a) >= uint64(b),
    # Bits
    rf"and\.{BITS}": lambda a, b: a & b,
    rf"or\.{BITS}": lambda a, b: a | b,
    rf"xor\.{BITS}": lambda a, b: a ^ b,
    rf"not\.{BITS}": lambda a: ~a,
    r"lop3\.b32": look_up_logic,
    r"shl\.b\d+": lambda a, count: shift_left(a, count),
    r"shr\.[bu]\d+": lambda a, count: shift_right(a, count),
    r"shr\.s\d+": lambda a, count: a >> min(count, 63),
    r"shf\.l\.wrap\.b32": lambda a, b, c: (b << 32 | a) >> (32 - (c & 31)),
    r"shf\.r\.wrap\.b32": lambda a, b, c: (b << 32 | a) >> (c & 31),
    r"shf\.l\.clamp\.b32": lambda a, b, c: (b << 32 | a) >> (32 - min(c & LOW_WORD, 32)),
    r"shf\.r\.clamp\.b32": lambda a, b, c: (b << 32 | a) >> min(c & LOW_WORD, 32),
    rf"bfe\.{INTEGER}": extract_field,
    r"bfi\.b\d+": insert_field,
    r"prmt\.b32": permute_bytes,
    r"popc\.b\d+": count_ones,
    r"clz\.b\d+": lambda a, width: width - bit_length(a),
    # Floats
    r"add\.rn\.f64": lambda x, y: x + y,
    r"sub\.rn\.f64": lambda x, y: x - y,
    r"mul\.rn\.f64": lambda x, y: x * y,
    r"div\.rn\.f64": lambda x, y: x / y,
    r"rcp\.rn\.f64": lambda x: 1.0 / x,
    r"sqrt\.rn\.f64": lambda x: math.sqrt(x),
    r"neg\.f64": lambda x: -x,
    r"abs\.f64": lambda x: abs(x),
    r"min\.f64": float_minimum,
    r"max\.f64": lambda x, y: -float_minimum(-x, -y),
    r"copysign\.f64": lambda x, y: math.copysign(y, x),
    r"setp\.eq\.f64": lambda x, y: x == y,
    r"setp\.ne\.f64": lambda x, y: x < y or x > y,
    r"setp\.lt\.f64": lambda x, y: x < y,
    r"setp\.le\.f64": lambda x, y: x <= y,
    r"setp\.gt\.f64": lambda x, y: x > y,
    r"setp\.ge\.f64": lambda x, y: x >= y,
    r"setp\.equ\.f64": lambda x, y: not (x < y or x > y),
    r"setp\.neu\.f64": lambda x, y: x != y,
    r"setp\.ltu\.f64": lambda x, y: not x >= y,
    r"setp\.leu\.f64": lambda x, y: not x > y,
    r"setp\.gtu\.f64": lambda x, y: not x <= y,
    r"setp\.geu\.f64": lambda x, y: not x < y,
    r"setp\.num\.f64": lambda x, y: x == x and y == y,
    r"setp\.nan\.f64": lambda x, y: x != x or y != y,
    # Conversions
    r"cvt\.rzi\.f64\.f64": lambda x: np.trunc(x),
    r"cvt\.rni\.f64\.f64": lambda x: np.rint(x),
    r"cvt\.rmi\.f64\.f64": lambda x: np.floor(x),
    r"cvt\.rpi\.f64\.f64": lambda x: np.ceil(x),
    r"cvt\.sat\.f64\.f64": lambda x: min(x, 1.0) if x > 0 else 0.0,
    r"cvt\.rn\.f64\.s\d+": lambda a: float64(a),
    r"cvt\.rn\.f64\.u\d+": lambda a: float64(uint64(a)),
    r"cvt\.rn\.f32\.s\d+": lambda a: float32_bits(a),
    r"cvt\.rn\.f32\.u\d+": lambda a: float32_bits(uint64(a)),
    r"cvt\.rn\.f32\.f64": lambda x: float32_bits(x),
    r"cvt\.f64\.f32": lambda a: float64(reinterpret(int32(a), float32)),
    # Not PTX: parts of the instructions that the decoder splits up.
    rf"saturate\.{INTEGER}": saturate,
    r"flush\.f32": lambda a: a if a & 0x7F800000 else a & 0x80000000,
}

_call = jump_table(list(OPERATIONS.values()))
_PATTERNS = [re.compile(pattern) for pattern in OPERATIONS]


def find_operation(mnemonic: str) -> int:
    """Return the number by which a step refers to an operation."""
    for number, pattern in enumerate(_PATTERNS):
        if pattern.fullmatch(mnemonic):
            return number
    raise NotImplementedError(f"{mnemonic} is unknown, or is not exactly rounded")


@inlined
def extend(value, step):
    """Extend a value of the step's type to 64 bits."""
    return ((value << step.shift) >> step.shift) & step.mask


@inlined
def compute(step, registers):
    """Return the result of a `Kind.COMPUTE` step."""
    first = registers[step.a]
    second = registers[step.b]
    operands = Operands(
        extend(first, step),
        extend(second, step),
        registers[step.c],
        registers[step.d],
        reinterpret(first, float64),
        reinterpret(second, float64),
        second & LOW_WORD,
        64 - step.shift,
        step.signed != 0,
    )
    return _call(step.operation, operands)
