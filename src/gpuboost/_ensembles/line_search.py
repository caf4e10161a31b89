"""The best constant for each group of rows, for losses whose hessian is zero or nearly so.

A search takes residuals, weights, each row's group, the number of groups, and the loss's parameter.
It returns float64 [group] on the host, with 0 for a group that has no rows.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuboost._backend import Array, backend_of, to_host
from gpuboost._data.sums import scale_to_bits, to_masses
from gpuboost._formulas.losses import huber_loss, huber_weight

LineSearch: TypeAlias = Callable[[Array, Array, Array, int, float], np.ndarray]

# Reweighting stops when no group moves by this share of the slope.
_HUBER_STEPS, _HUBER_TOLERANCE = 100, 1e-3
# Leaves need fewer steps, since later rounds go on from them.
_LEAF_STEPS = 2
_SUM_BITS = 62


class _Grouped(NamedTuple):
    """Rows sorted by group, and by residual within a group."""

    residuals: Array
    weight: Array
    groups: Array
    bounds: Array  # int64 [group + 1]

    @classmethod
    def of(cls, residuals: Array, weight: Array, groups: Array, count: int) -> "_Grouped":
        backend = backend_of(residuals)
        xp = backend.xp
        order = xp.argsort(residuals, stable=False)
        # NumPy sorts short integers by radix.
        short = xp.astype(xp.take(groups, order), xp.uint16 if count <= 1 << 16 else xp.int64)
        order = xp.take(order, xp.argsort(short, stable=True))
        residuals, weight, groups = (xp.take(each, order) for each in (residuals, weight, groups))
        # Adding zero turns -0.0 into 0.0, which sorts may put in either order.
        return cls(
            residuals + 0.0, weight, groups, xp.searchsorted(groups, backend.arange(count + 1))
        )

    def sums(self, values: Array) -> np.ndarray:
        xp = backend_of(values).xp
        scale = scale_to_bits(values, _SUM_BITS - values.shape[0].bit_length())
        running = xp.cumulative_sum(
            xp.astype(xp.round(values * scale), xp.int64), include_initial=True
        )
        return np.diff(to_host(xp.take(running, self.bounds))) / scale

    def quantiles(self, level: float) -> np.ndarray:
        """Where a whole range is best, take its middle."""
        backend = backend_of(self.weight)
        xp = backend.xp
        running = xp.cumulative_sum(xp.maximum(to_masses(self.weight)[0], 1), include_initial=True)
        bounds, before = to_host(self.bounds), to_host(xp.take(running, self.bounds))
        wanted = backend.asarray(before[:-1] + np.rint(np.diff(before) * level).astype(np.int64))
        ends = []
        for side in ("left", "right"):
            places = to_host(xp.searchsorted(running, wanted, side=side)) - 1
            places = np.minimum(np.maximum(places, bounds[:-1]), bounds[1:] - 1).clip(0)
            ends.append(to_host(xp.take(self.residuals, backend.asarray(places))))
        return np.where(np.diff(bounds) > 0, ends[0] / 2 + ends[1] / 2, 0.0)


def quantiles(
    residuals: Array, weight: Array, groups: Array, count: int, level: float
) -> np.ndarray:
    return _Grouped.of(residuals, weight, groups, count).quantiles(level)


def huber_centres(
    residuals: Array, weight: Array, groups: Array, count: int, slope: float
) -> np.ndarray:
    """From the better of zero and the median, take means in which far rows count less."""
    backend, rows = backend_of(residuals), _Grouped.of(residuals, weight, groups, count)

    def misses_from(centres: np.ndarray) -> Array:
        return rows.residuals - backend.xp.take(backend.asarray(centres), rows.groups)

    def loss_at(centres: np.ndarray) -> np.ndarray:
        return rows.sums(rows.weight * huber_loss(misses_from(centres), slope))

    medians = rows.quantiles(0.5)
    centres = np.where(loss_at(medians) < loss_at(np.zeros(count)), medians, 0.0)
    for _ in range(_HUBER_STEPS if count == 1 else _LEAF_STEPS):
        misses = misses_from(centres)
        pull = rows.weight * huber_weight(misses, slope)
        totals = rows.sums(pull)
        steps = np.divide(rows.sums(pull * misses), totals, out=np.zeros(count), where=totals > 0)
        centres = centres + steps
        if np.abs(steps).max() < _HUBER_TOLERANCE * slope:
            break
    return centres
