"""Steps that drop rows from a Newton step's tree, between rounding and `Kernels.fill_root`."""

from typing import NamedTuple

from gpuboost._backend import Array
from gpuboost._formulas.elementary import absolute
from gpuboost._formulas.fixed_point import gradient_of, hessian_of, round_pair
from gpuboost._formulas.primitives import Value, to_float, to_wide_integer, where
from gpuboost._formulas.random import (
    DRAWS,
    FOR_GRADIENTS,
    FOR_PROBES,
    draw,
    draw_below,
    row_is_sampled,
)
from gpuboost._kernels.records import SAMPLED_ROWS, Gradients

PROBES = 256
"""How many rows estimate where the largest gradients begin. Any estimate leaves sums unbiased."""
_CHANCE_BITS = 33
_CHANCE_MASK = (1 << _CHANCE_BITS) - 1


class Chances(NamedTuple):
    """A row's id sets its luck, and lies above its chance to take part times `DRAWS`."""

    codes: Array  # int64 [row]

    @classmethod
    def of(cls, ids: Array, chances: Array) -> "Chances":
        return cls((ids << _CHANCE_BITS) + to_wide_integer(chances * DRAWS))


class OneSide(NamedTuple):
    """Gradient-based one-side sampling keeps the largest gradients, and reweights a few others."""

    top_rate: float
    other_chance: float
    headroom: int  # the bits that reweighting may add
    sizes: Array  # int64 [PROBES + 1]: those of the probes, then the largest that is not on top


def drop_by_chance(chances: Chances, gradients: Gradients, row: Value) -> None:
    code = chances.codes[row]
    is_kept = row_is_sampled(gradients.key[0], code >> _CHANCE_BITS, code & _CHANCE_MASK)
    gradients.pairs[row] = where(is_kept, gradients.pairs[row], 0)


def _luck(gradients: Gradients, row: Value) -> Value:
    return draw(draw(gradients.key[0], FOR_GRADIENTS), row)


def _size(gradients: Gradients, row: Value) -> Value:
    """Luck orders equal gradients. It is hashed again, since it also samples the other rows."""
    pair = gradients.pairs[row]
    tie = draw(_luck(gradients, row), 0)
    return where(pair != 0, (absolute(gradient_of(pair)) << 32) + tie + 1, 0)


def probe_sizes(sampling: OneSide, gradients: Gradients, probe: Value) -> None:
    row = draw_below(draw(gradients.key[0], FOR_PROBES), probe, gradients.rows)
    sampling.sizes[probe] = _size(gradients, row)


def find_top(sampling: OneSide, gradients: Gradients, probe: int) -> None:
    own = sampling.sizes[probe]
    live = 0
    above = 0
    for other in range(PROBES):
        size = sampling.sizes[other]
        live += int(size > 0)
        above += int((size > own) | ((size == own) & (other < probe)))
    if above == int(sampling.top_rate * to_float(live)):
        sampling.sizes[PROBES] = own
        _make_room(sampling, gradients)


def _make_room(sampling: OneSide, gradients: Gradients) -> None:
    """Reweighting keeps the totals, in coarser units and over fewer rows."""
    for channel in range(2):
        gradients.peaks[channel] += sampling.headroom
        gradients.totals[channel] = gradients.totals[channel] >> sampling.headroom
    share = sampling.top_rate + (1.0 - sampling.top_rate) * sampling.other_chance
    gradients.totals[SAMPLED_ROWS] = to_wide_integer(
        to_float(gradients.totals[SAMPLED_ROWS]) * share
    )


def drop_by_gradient(sampling: OneSide, gradients: Gradients, row: Value) -> None:
    pair = gradients.pairs[row]
    chance = where(_size(gradients, row) > sampling.sizes[PROBES], 1.0, sampling.other_chance)
    weight = 1.0 / (chance * to_float(1 << sampling.headroom))
    kept = round_pair(to_float(gradient_of(pair)), to_float(hessian_of(pair)), weight, 1.0, 1.0)
    is_kept = (pair != 0) & (to_float(_luck(gradients, row)) < chance * DRAWS)
    gradients.pairs[row] = where(is_kept, kept, 0)
