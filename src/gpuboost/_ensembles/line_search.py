"""The best constant for each group of rows, for losses whose hessian is zero or nearly so.

A search takes groups, residuals and the loss's parameter. It returns float64 [group] on the host,
with 0 for a group that has no weight.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuboost._backend import Array
from gpuboost._data.sums import scale_to_bits, to_masses
from gpuboost._formulas.losses import huber_loss, huber_weight
from gpuboost._kernels.contract import Kernels

# Reweighting stops when no group moves by this share of the slope.
_HUBER_STEPS, _HUBER_TOLERANCE = 100, 1e-3
# Leaves need fewer steps, since later rounds go on from them.
_LEAF_STEPS = 2
_SUM_BITS = 62


class Groups(NamedTuple):
    kernels: Kernels
    weight: Array  # float64 [row]
    masses: Array  # the same as int64
    numbers: Array  # int64 [row]: its group
    total: int

    @classmethod
    def one(cls, kernels: Kernels, weight: Array) -> "Groups":
        xp = kernels.backend.xp
        masses = xp.where(weight > 0.0, xp.maximum(to_masses(weight)[0], 1), 0)
        return cls(kernels, weight, masses, xp.zeros_like(masses), 1)

    def sums(self, values: Array) -> np.ndarray:
        xp = self.kernels.backend.xp
        scale = scale_to_bits(values, _SUM_BITS - values.shape[0].bit_length())
        terms = xp.astype(values * scale, xp.int64)
        return self.kernels.group_sums(terms, self.numbers, self.total) / scale


LineSearch: TypeAlias = Callable[[Groups, Array, float], np.ndarray]


def quantiles(groups: Groups, residuals: Array, level: float) -> np.ndarray:
    return groups.kernels.group_quantiles(
        residuals, groups.masses, groups.numbers, groups.total, level
    )


def huber_centres(groups: Groups, residuals: Array, slope: float) -> np.ndarray:
    """From the better of zero and the median, take means in which far rows count less."""
    backend, weight, count = groups.kernels.backend, groups.weight, groups.total

    def misses_from(centres: np.ndarray) -> Array:
        return residuals - backend.xp.take(backend.asarray(centres), groups.numbers)

    medians = quantiles(groups, residuals, 0.5)
    saved = huber_loss(residuals, slope) - huber_loss(misses_from(medians), slope)
    centres = np.where(groups.sums(weight * saved) > 0, medians, 0.0)
    for _ in range(_HUBER_STEPS if count == 1 else _LEAF_STEPS):
        misses = misses_from(centres)
        pull = weight * huber_weight(misses, slope)
        totals = groups.sums(pull)
        steps = np.divide(groups.sums(pull * misses), totals, out=np.zeros(count), where=totals > 0)
        centres = centres + steps
        if np.abs(steps).max() < _HUBER_TOLERANCE * slope:
            break
    return centres
