"""Sums and quantiles by group, through sorting."""

from collections.abc import Iterable

import numpy as np

from gpuboost._backend import Array, backend_of, to_host


def sums_by_key(keys: Array, count: int, channels: Iterable[Array]) -> list[Array]:
    """The Array API has no scatter-add: sort by key, and take differences of running sums."""
    backend = backend_of(keys)
    xp = backend.xp
    order = xp.argsort(keys, stable=False)
    bounds = xp.searchsorted(xp.take(keys, order), backend.arange(count + 1))
    running = (xp.cumulative_sum(xp.take(terms, order), include_initial=True) for terms in channels)
    return [xp.diff(xp.take(sums, bounds)) for sums in running]


def group_sums(terms: Array, groups: Array, count: int) -> np.ndarray:
    return to_host(sums_by_key(groups, count, [terms])[0])


def group_quantiles(
    values: Array, masses: Array, groups: Array, count: int, level: float
) -> np.ndarray:
    backend = backend_of(values)
    xp = backend.xp
    order = xp.argsort(values, stable=False)
    order = xp.take(order, xp.argsort(xp.take(groups, order), stable=True))
    bounds = xp.searchsorted(xp.take(groups, order), backend.arange(count + 1))
    running = xp.cumulative_sum(xp.take(masses, order), include_initial=True)
    before = to_host(xp.take(running, bounds))
    totals = np.diff(before)
    wanted = np.rint(totals * level).astype(np.int64)
    ends = []
    for reached in (wanted, wanted + 1):
        reached = before[:-1] + np.minimum(np.maximum(reached, 1), totals)
        places = xp.maximum(xp.searchsorted(running, backend.asarray(reached)) - 1, 0)
        ends.append(to_host(xp.take(values, xp.take(order, places))))
    # Adding zero turns -0.0 into 0.0, which sorts may put in either order.
    return np.where(totals > 0, ends[0] / 2 + ends[1] / 2 + 0.0, 0.0)
