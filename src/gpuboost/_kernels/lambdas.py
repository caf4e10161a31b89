"""The steps of LambdaMART's derivatives.

Each query has a range of *slots*. They hold its rows in a fixed order in `Queries`, and from the
highest margin down in `Ranked`.
"""

from typing import NamedTuple

from gpuboost._backend import Array
from gpuboost._formulas.elementary import LOG2_E, absolute, exp, log
from gpuboost._formulas.primitives import to_float, to_wide_integer, where

# As in xgboost and LightGBM, a pair counts less the further apart its margins are.
_NEAR_MARGINS = 0.01


class Queries(NamedTuple):
    starts: Array  # int64 [query + 1]
    query: Array  # int64 [slot]
    row: Array  # int64 [slot]
    gain: Array  # float64 [slot], over the best total that its query can reach
    discount: Array  # float64 [place in a query]
    top: int  # a pair counts if one of its rows is among this many
    weighs_pairs: bool  # by what swapping them does to the metric
    by_precision: bool  # whether that metric is average precision, and not NDCG
    scale: float  # to the integers in which a row's pairs are added


class Ranked(NamedTuple):
    given: Array  # float64 [slot of `Queries`]: the margins
    order: Array  # int64 [slot]: its slot in `Queries`
    margin: Array  # float64 [slot]
    odds: Array  # its exponential, over that of the top row
    gain: Array
    rising: Array  # float64 [slot]: the worth of its place to a better row that moves up
    falling: Array  # and to one that moves down
    sums: Array  # int64 [slot, gradient | hessian | magnitude]
    gradient: Array  # float64 [row]
    hessian: Array


def rank_slot(queries: Queries, ranked: Ranked, slot: int) -> None:
    """Count the rows ahead, which is faster than sorting unless the query is long."""
    first = queries.starts[queries.query[slot]]
    own = ranked.given[slot]
    place = first
    for other in range(first, queries.starts[queries.query[slot] + 1]):
        margin = ranked.given[other]
        place += int((margin > own) | ((margin == own) & (other < slot)))
    ranked.order[place] = slot


def line_up(queries: Queries, ranked: Ranked, query: int) -> None:
    first = queries.starts[query]
    hits = 0.0
    reciprocals = 0.0
    for slot in range(first, queries.starts[query + 1]):
        ranked.margin[slot] = ranked.given[ranked.order[slot]]
        ranked.odds[slot] = exp(ranked.margin[slot] - ranked.margin[first])
        ranked.gain[slot] = queries.gain[ranked.order[slot]]
        ranked.rising[slot] = queries.discount[slot - first]
        ranked.falling[slot] = queries.discount[slot - first]
        if queries.by_precision:
            # A swap changes the sum of precisions by the difference of these between its places.
            reciprocal = 1.0 / to_float(slot - first + 1)
            ranked.falling[slot] = hits * reciprocal - reciprocals
            ranked.rising[slot] = ranked.falling[slot] + reciprocal
            if ranked.gain[slot] > 0.0:
                hits += 1.0
                reciprocals += reciprocal


def sum_pairs(queries: Queries, ranked: Ranked, slot: int) -> None:
    first = queries.starts[queries.query[slot]]
    stop = queries.starts[queries.query[slot] + 1]
    is_flat = ranked.margin[first] == ranked.margin[stop - 1]
    if slot - first >= queries.top:
        stop = first + queries.top
    gradient = 0
    hessian = 0
    magnitude = 0
    for other in range(first, stop):
        lead = ranked.gain[slot] - ranked.gain[other]
        sign = where(lead > 0.0, 1.0, -1.0)
        rising = ranked.rising[slot] - ranked.rising[other]
        falling = ranked.falling[slot] - ranked.falling[other]
        weight = absolute(lead * where((lead > 0.0) == (slot > other), rising, falling))
        weight = where(queries.weighs_pairs, weight, to_float(lead != 0.0))
        gap = where(
            is_flat, 1.0, absolute(ranked.margin[slot] - ranked.margin[other]) + _NEAR_MARGINS
        )
        # One division serves for the gap, and for the chance that the pair is the wrong way round.
        share = 1.0 / ((ranked.odds[slot] + ranked.odds[other]) * gap)
        wrong_by_gap = where(lead > 0.0, ranked.odds[other], ranked.odds[slot]) * share
        pull = queries.scale * weight * wrong_by_gap
        gradient -= to_wide_integer(sign * pull)
        hessian += to_wide_integer(2.0 * absolute(1.0 - wrong_by_gap * gap) * pull)
        magnitude += to_wide_integer(pull)
    ranked.sums[3 * slot] = gradient
    ranked.sums[3 * slot + 1] = hessian
    ranked.sums[3 * slot + 2] = magnitude


def hand_to_rows(queries: Queries, ranked: Ranked, query: int) -> None:
    """Scale a query's total pull down to its logarithm, so that none drowns the others."""
    total = 0.0
    for slot in range(queries.starts[query], queries.starts[query + 1]):
        total += to_float(ranked.sums[3 * slot + 2]) / queries.scale
    factor = 0.0
    if total > 0.0:
        factor = LOG2_E * log(1.0 + total) / total / queries.scale
    for slot in range(queries.starts[query], queries.starts[query + 1]):
        row = queries.row[ranked.order[slot]]
        ranked.gradient[row] = to_float(ranked.sums[3 * slot]) * factor
        ranked.hessian[row] = to_float(ranked.sums[3 * slot + 1]) * factor
