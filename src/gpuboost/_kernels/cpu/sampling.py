"""Draw samples of rows."""

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import where
from gpuboost._formulas.random import draw_below, draw_mass, shuffle
from gpuboost._kernels.cpu.intrinsics import scratch
from gpuboost._kernels.records import Draws

_TILE = 256


def count_draws(task: int, tasks: int, draws: Draws, counts: Array) -> None:
    """Runs as one task. Rows are drawn a tile at a time, in vectors, and then counted."""
    rows = scratch(np.int64, _TILE)
    for first in range(0, draws.size, _TILE):
        size = min(_TILE, draws.size - first)
        if draws.weighted:
            _draw_by_mass(draws, first, size, rows)
        elif draws.replace:
            for turn in range(size):
                rows[turn] = draw_below(draws.key, first + turn, draws.rows)
        else:
            for turn in range(size):
                rows[turn] = shuffle(draws.key, first + turn, draws.rows)
        for turn in range(size):
            counts[rows[turn]] += 1


def _draw_by_mass(draws: Draws, first: int, size: int, rows: Array) -> None:
    """Bisect for all the draws in step, so that no load waits for another."""
    points = scratch(np.int64, _TILE)
    for turn in range(size):
        points[turn] = draw_mass(draws.key, first + turn, draws.mass_through[draws.rows - 1])
        rows[turn] = 0
    span = draws.rows
    while span > 1:
        half = span >> 1
        for turn in range(size):
            rows[turn] += where(draws.mass_through[rows[turn] + half - 1] <= points[turn], half, 0)
        span -= half
