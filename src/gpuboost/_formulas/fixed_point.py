"""Gradients as integers, whose sums do not depend on their order.

Each tree has one power-of-two scale for gradients and one for hessians. Values are first rounded
so that the largest fills `PEAK_BITS`. Then low bits are dropped until the mean magnitude fits
the rules' ``mean_bits``, which lets kernels add thousands of rows in 32 bits.

A row's two integers travel as one int64 *pair*: the gradient above, the hessian below.
"""

from gpuboost._formulas.elementary import floor_log2, maximum, nearest_whole
from gpuboost._formulas.primitives import Value, power_of_two, to_float, to_integer, where

PEAK_BITS = 30
# Bounds the scale of all-zero gradients, so that its product with a regulariser is a number.
LOWEST_PEAK_EXPONENT = -900
_LOW_HALF = (1 << 32) - 1


def pack(gradient: Value, hessian: Value) -> Value:
    return gradient * (1 << 32) + hessian


def gradient_of(pair: Value) -> Value:
    return pair >> 32


def hessian_of(pair: Value) -> Value:
    return pair & _LOW_HALF


def peak_exponent(peak: Value) -> Value:
    return to_integer(maximum(floor_log2(peak), float(LOWEST_PEAK_EXPONENT)))


def scale_for(exponent: Value, dropped_bits: Value) -> Value:
    """Return the factor from real values to integers, given the exponent of the largest."""
    return power_of_two(to_float(PEAK_BITS - 1 - exponent - dropped_bits))


def round_pair(
    gradient: Value, hessian: Value, weight: Value, gradient_scale: Value, hessian_scale: Value
) -> Value:
    """Round a row's derivatives. A hessian is at least 1, so a sum of zero means no rows."""
    whole_gradient = nearest_whole(gradient * weight * gradient_scale)
    whole_hessian = nearest_whole(maximum(hessian * weight * hessian_scale, 1.0))
    return pack(to_integer(whole_gradient), to_integer(whole_hessian))


def bits_to_drop(magnitude_sum: Value, rows: Value, mean_bits: Value) -> Value:
    mean = to_float(magnitude_sum) / maximum(to_float(rows), 1.0)
    return to_integer(maximum(floor_log2(mean) + 1 - mean_bits, 0.0))


def coarsen(pair: Value, gradient_bits: Value, hessian_bits: Value) -> Value:
    """Drop low bits with rounding. The zero pair of an unsampled row stays zero."""
    gradient = (gradient_of(pair) + ((1 << gradient_bits) >> 1)) >> gradient_bits
    hessian = (hessian_of(pair) + ((1 << hessian_bits) >> 1)) >> hessian_bits
    return pack(gradient, where((hessian == 0) & (pair != 0), hessian + 1, hessian))
