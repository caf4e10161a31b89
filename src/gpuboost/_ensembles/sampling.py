"""The rows and features that each member of an ensemble gets."""

from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._data.sums import to_masses
from gpuboost._formulas.random import FOR_ROWS, FOR_TREE_FEATURES, FOR_TREES, draw, draw_below
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Draws


def member_key(seed: int, member: int) -> int:
    return draw(draw(seed, FOR_TREES), member)


def draw_by_weight(kernels: Kernels, key: int, size: int, weight: Array) -> Array:
    """Draw rows with replacement, and return how often each was drawn."""
    mass_through = kernels.backend.xp.cumulative_sum(to_masses(weight)[0])
    draws = Draws(draw(key, FOR_ROWS), size, weight.shape[0], True, True, mass_through)
    return kernels.count_draws(draws)


class Sampling(NamedTuple):
    """``size`` of ``total`` rows or features."""

    size: int
    total: int
    replace: bool

    @property
    def takes_all(self) -> bool:
        return self.size == self.total and not self.replace

    def row_counts(self, kernels: Kernels, key: int) -> Array:
        unread = kernels.backend.zeros(1, kernels.backend.xp.int64)
        draws = Draws(draw(key, FOR_ROWS), self.size, self.total, self.replace, False, unread)
        return kernels.count_draws(draws)

    def features(self, key: int) -> np.ndarray:
        key = draw(key, FOR_TREE_FEATURES)
        if self.replace:
            return np.sort(draw_below(key, np.arange(self.size), self.total))
        return np.sort(np.argsort(draw(key, np.arange(self.total)))[: self.size])


class Bag(NamedTuple):
    """All that is needed to draw one member's sample again."""

    key: int
    rows: Sampling
    features: Sampling
