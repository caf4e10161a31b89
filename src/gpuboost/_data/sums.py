"""Sums of floats that do not depend on the order of their terms."""

import math
from operator import add

from gpuboost._backend import Array, backend_of
from gpuboost._data.shards import ALONE, Peers

# 2**31 terms of this many bits fit an int64.
_LIMB_BITS = 31
_LOWEST_EXPONENT = -900


def scale_to_bits(values: Array, bits: int, peers: Peers = ALONE) -> float:
    """Return the power of two that brings the largest magnitude just under ``2**bits``."""
    xp = backend_of(values).xp
    peak = float(xp.maximum(xp.max(values), -xp.min(values))) if values.shape[0] else 0.0
    return math.ldexp(1.0, bits - max(math.frexp(peers.combine(peak, max))[1], _LOWEST_EXPONENT))


def exact_sum(values: Array, peers: Peers = ALONE) -> float:
    """Add finite float64 values as integers, keeping 62 bits below the largest."""
    xp = backend_of(values).xp
    scale = scale_to_bits(values, _LIMB_BITS, peers)
    rest = values * scale
    total = 0
    for _ in range(2):
        limb = xp.round(rest)
        total = (total << _LIMB_BITS) + int(xp.sum(xp.astype(limb, xp.int64)))
        rest -= limb
        rest *= 2.0**_LIMB_BITS
    return math.ldexp(peers.combine(total, add), -_LIMB_BITS) / scale


def to_masses(weight: Array) -> tuple[Array, float]:
    """Return weights as int64 whose sum surely fits, and the factor that made them so."""
    xp = backend_of(weight).xp
    peak = max(math.frexp(float(xp.max(weight)))[1], _LOWEST_EXPONENT)
    scale = math.ldexp(1.0, 2 * _LIMB_BITS - weight.shape[0].bit_length() - peak)
    return xp.astype(xp.round(weight * scale), xp.int64), scale


def weight_sum(weight: Array) -> float:
    """Add values of at least 0 faster than `exact_sum`, keeping 32 to 61 bits below the largest."""
    masses, scale = to_masses(weight)
    return int(backend_of(masses).xp.sum(masses)) / scale


def exact_mean(values: Array, weight: Array | None, peers: Peers = ALONE) -> float:
    if weight is None:
        return exact_sum(values, peers) / peers.combine(values.shape[0], add)
    return exact_sum(values * weight, peers) / exact_sum(weight, peers)
