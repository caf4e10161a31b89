"""Draw samples of rows."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.random import draw_below, draw_mass, shuffle
from gpuboost._kernels.records import Draws


def count_draws(draws: Draws) -> Array:
    backend = backend_of(draws.mass_through)
    xp, turns = backend.xp, backend.arange(draws.size)
    if draws.weighted:
        points = draw_mass(draws.key, turns, draws.mass_through[-1])
        rows = xp.searchsorted(draws.mass_through, points, side="right")
    else:
        rows = (draw_below if draws.replace else shuffle)(draws.key, turns, draws.rows)
    bounds = xp.searchsorted(xp.sort(rows), backend.arange(draws.rows + 1))
    return xp.astype(bounds[1:] - bounds[:-1], xp.int32)
