"""Elementary functions. Library ``exp`` and ``log`` differ in the last bit between targets."""

from gpuboost._formulas.primitives import LOWEST_EXPONENT, Value, power_of_two, where

# Adding this pushes the fraction of any number below 2**51 out of a float64.
_ROUNDER = 1.5 * 2.0**52
# ln 2 in two parts. The first has 21 trailing zero bits, so its product with an exponent is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
LOG2_E = 1.4426950408889634
_HALF_LOG_TAU = 0.9189385332046728
_SQRT2 = 1.4142135623730951
# exp saturates here, so that neither it nor its reciprocal is subnormal.
_LARGEST_ARGUMENT = 700.0
_LOWEST_EXPONENT = float(LOWEST_EXPONENT)


def minimum(a: Value, b: Value) -> Value:
    return where(a < b, a, b)


def maximum(a: Value, b: Value) -> Value:
    return where(a > b, a, b)


def absolute(x: Value) -> Value:
    return maximum(x, -x)


def nearest_whole(x: Value) -> Value:
    """Round half to even, for magnitudes below 2**51."""
    return (x + _ROUNDER) - _ROUNDER


def floor_log2(x: Value) -> Value:
    """Return the binary exponent of ``x`` as a float64, and the lowest exponent for zero."""
    exponent = where(x >= 1.0, 0.0, _LOWEST_EXPONENT)
    step = 512.0
    for _ in range(10):
        exponent = where(x >= power_of_two(exponent + step), exponent + step, exponent)
        step = step * 0.5
    return exponent


def exp(x: Value) -> Value:
    """Return e**x within 1e-14, as a power of two times a Taylor polynomial."""
    x = maximum(minimum(x, _LARGEST_ARGUMENT), -_LARGEST_ARGUMENT)
    exponent = nearest_whole(x * LOG2_E)
    rest = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    series = rest * (1 / 39916800) + 1 / 3628800
    series = series * rest + 1 / 362880
    series = series * rest + 1 / 40320
    series = series * rest + 1 / 5040
    series = series * rest + 1 / 720
    series = series * rest + 1 / 120
    series = series * rest + 1 / 24
    series = series * rest + 1 / 6
    series = series * rest + 1 / 2
    series = series * rest + 1.0
    return (series * rest + 1.0) * power_of_two(exponent)


def log(x: Value) -> Value:
    """Return ln x within 1e-14 for x in [1e-307, 1e307], by the series of 2 artanh."""
    exponent = floor_log2(x * _SQRT2)
    mantissa = x * power_of_two(-exponent)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = square * (1 / 17) + 1 / 15
    series = series * square + 1 / 13
    series = series * square + 1 / 11
    series = series * square + 1 / 9
    series = series * square + 1 / 7
    series = series * square + 1 / 5
    series = series * square + 1 / 3
    series = series * square + 1.0
    return exponent * _LN2_HIGH + (exponent * _LN2_LOW + 2.0 * ratio * series)


def sigmoid(x: Value) -> Value:
    return 1.0 / (1.0 + exp(-x))


def sigmoid_of_opposite(x: Value) -> Value:
    return sigmoid(-x)


def softplus(x: Value) -> Value:
    """Return ln(1 + e**x) without overflow."""
    return maximum(x, 0.0) + log(1.0 + exp(-absolute(x)))


def log_factorial(x: Value) -> Value:
    """Return ln x! within 1e-11 for real x of at least 0, by Stirling's series at x + 9."""
    shifted = x + 9.0
    skipped = (x + 1.0) / shifted
    for step in range(2, 9):
        skipped = skipped * ((x + step) / shifted)
    square = 1.0 / (shifted * shifted)
    series = (((1 / 1260 - square * (1 / 1680)) * square - 1 / 360) * square + 1 / 12) / shifted
    return (x + 0.5) * log(shifted) - shifted + _HALF_LOG_TAU + series - log(skipped)
