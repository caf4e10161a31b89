"""Draw samples of rows, a thread for each draw."""

from cupyx import jit

from gpuboost._backend import Array
from gpuboost._formulas.random import draw_below, draw_mass, shuffle
from gpuboost._kernels.cuda.collectives import grid_thread, grid_threads
from gpuboost._kernels.records import Draws
from gpuboost._kernels.routing import first_above


def count_draws(draws: Draws, counts: Array) -> None:
    for turn in range(grid_thread(), draws.size, grid_threads()):
        row = 0
        if draws.weighted:
            point = draw_mass(draws.key, turn, draws.mass_through[draws.rows - 1])
            row = first_above(draws.mass_through, 0, draws.rows, point)
        elif draws.replace:
            row = draw_below(draws.key, turn, draws.rows)
        else:
            row = shuffle(draws.key, turn, draws.rows)
        jit.atomic_add(counts, row, 1)
