"""The exact operations that Python's operators lack, in their whole-array form.

The CPU and CUDA compilers substitute their own scalar forms for these.
"""

from typing import Any, TypeAlias

import numpy as np

from gpuboost._backend import backend_of

Value: TypeAlias = Any
"""A scalar inside a kernel; an array or a scalar outside."""

LOWEST_EXPONENT = -1022
HIGHEST_EXPONENT = 1023
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(LOWEST_EXPONENT, HIGHEST_EXPONENT + 1))


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    """Select between two values of one type."""
    if type(condition) is bool:
        return if_true if condition else if_false
    backend = backend_of(condition)
    if isinstance(if_true, float):
        # The Array API takes at most one of the two as a Python scalar.
        if_true = backend.xp.asarray(if_true, dtype=backend.xp.float64, device=backend.device)
    return backend.xp.where(condition, if_true, if_false)


def to_float(value: Value) -> Value:
    """Convert to float64."""
    xp = backend_of(value).xp
    return xp.astype(xp.asarray(value), xp.float64)


def to_integer(value: Value) -> Value:
    """Convert a whole number of magnitude below 2**31 to int64."""
    xp = backend_of(value).xp
    return xp.astype(xp.asarray(value), xp.int64)


def to_wide_integer(value: Value) -> Value:
    """Convert a number of any magnitude that fits to int64, and drop its fraction."""
    return to_integer(value)


def square_root(value: Value) -> Value:
    return backend_of(value).xp.sqrt(value)


def power_of_two(exponent: Value) -> Value:
    """Return 2**exponent for a whole float64 between the lowest and the highest exponent."""
    if type(exponent) is float:
        return _POWERS_OF_TWO.item(int(exponent) - LOWEST_EXPONENT)
    backend = backend_of(exponent)
    index = to_integer(exponent) - LOWEST_EXPONENT
    powers = backend.xp.take(backend.asarray(_POWERS_OF_TWO), backend.xp.reshape(index, (-1,)))
    return backend.xp.reshape(powers, index.shape)
