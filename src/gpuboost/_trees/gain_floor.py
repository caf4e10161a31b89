"""Spare a best-first tree the splits that deeper levels would push out again.

A tree that gets all its leaves from splits above some gain is the same as without that floor, and
one that does not is grown again. So the guess of the floor changes only the time.
"""

from collections import deque
from collections.abc import Callable

from gpuboost._backend import to_host
from gpuboost._kernels.records import Growth

_REMEMBERED_TREES = 32
_HIGHEST_RATIO = 0.95
# Allow for a fall half as large again as any that is remembered.
_CAUTION = 1.5


class GainFloor:
    """Guesses from how the least gain has fallen between one output's trees."""

    def __init__(self, growth: Growth, grow: Callable[[], None]) -> None:
        self._least_gains, self._grow = growth.least_gains, grow
        self._last = 0.0
        self._ratios: deque[float] = deque(maxlen=_REMEMBERED_TREES)

    def grow(self) -> None:
        floor = self._last * min(self._ratios) ** _CAUTION if self._ratios else 0.0
        least = self._grow_above(floor)
        if least == 0.0 and floor > 0.0:
            least = self._grow_above(0.0)
        if least > 0.0 and self._last > 0.0:
            self._ratios.append(min(least / self._last, _HIGHEST_RATIO))
        self._last = least

    def _grow_above(self, floor: float) -> float:
        self._least_gains[0] = floor
        self._grow()
        return float(to_host(self._least_gains)[1])
