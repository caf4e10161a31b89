"""Rank rows within their queries, for LambdaMART's derivatives and for NDCG and MAP."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from gpuboost._backend import Array, to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.sums import exact_sum
from gpuboost._formulas.elementary import LOG2_E, exp, log
from gpuboost._formulas.primitives import to_float
from gpuboost._formulas.random import FOR_TIES, draw
from gpuboost._kernels import lambdas
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import upload

# Ranks in longer queries come from sorting.
_LONGEST_COUNTED = 2048
# A pair's pull is below 2**8, so a row's sum over its pairs fits an int64.
_SUM_BITS = 54


class Lambdas(NamedTuple):
    """What LambdaMART aims at."""

    metric: Literal["ndcg", "map", "pairwise"]
    top: int = 32
    exp_gain: bool = True


class Ranking:
    """A data set's queries. Equal margins go in a random order, so sorted labels cannot leak."""

    def __init__(self, kernels: Kernels, data: Dataset, aim: Lambdas) -> None:
        self._kernels, self._aim, backend = kernels, aim, kernels.backend
        query = np.unique(np.asarray(data.query), return_inverse=True)[1]
        row = np.lexsort((draw(draw(0, FOR_TIES), np.arange(len(query))), query))
        self._query, sizes = query[row], np.bincount(query)
        self._starts = np.cumsum([0, *sizes])
        self._place = np.arange(len(row)) - self._starts[self._query]
        self._longest, self._typical = int(sizes.max()), int(sizes @ sizes) // len(row)
        self._relevance = to_host(data.targets)[0, row]
        weight = np.ones(len(row)) if data.weight is None else to_host(data.weight)[row]
        self._weight = weight[self._starts[:-1]]
        self._discount = 1.0 / (LOG2_E * log(np.arange(self._longest) + 2.0))
        self._tables: dict[tuple[str, int], tuple[Array, Array, float]] = {}
        top = min(aim.top, self._longest)
        gain = self._gains(aim.metric, len(row) if aim.metric == "map" else top)[0]
        modes = (aim.metric != "pairwise", aim.metric == "map")
        scale = 2.0 ** (_SUM_BITS - self._longest.bit_length())
        tables = (self._starts, self._query, row, gain, self._discount)
        self._queries = upload(backend, lambdas.Queries(*tables, top, *modes, scale))
        floats = {
            name: backend.zeros(len(row), backend.xp.float64) for name in lambdas.Ranked._fields
        }
        order, sums = (backend.zeros(size * len(row), backend.xp.int64) for size in (1, 3))
        self._ranked = lambdas.Ranked(**floats | {"order": order, "sums": sums})
        records = (self._queries, self._ranked, len(row), self._typical // 2 + 1)
        self._count_ranks = kernels.repeatable(
            partial(kernels.for_each, lambdas.rank_slot, *records)
        )
        self._pull = kernels.repeatable(self._sum_lambdas)

    def derivatives(self, margins: Array, round_index: int) -> tuple[Array, Array]:
        """Return [1, row] of each. The next call overwrites them."""
        self._rank(margins)
        self._pull()
        return self._ranked.gradient[None, :], self._ranked.hessian[None, :]

    def _sum_lambdas(self) -> None:
        kernels, both = self._kernels, (self._queries, self._ranked)
        rows, queries = len(self._query), len(self._weight)
        kernels.for_each(lambdas.line_up, *both, queries, 4 * rows // queries)
        kernels.for_each(lambdas.sum_pairs, *both, rows, 4 * self._queries.top)
        kernels.for_each(lambdas.hand_to_rows, *both, queries, 4 * rows // queries)

    def score(self, margins: Array, metric: str, top: int | None) -> float:
        """Average NDCG or MAP over the queries. One with no relevant row scores 1."""
        xp, key = self._kernels.backend.xp, (metric, top or self._longest)
        if key not in self._tables:
            self._tables[key] = self._score_tables(*key)
        gain, worth, unmatched = self._tables[key]
        self._rank(margins)
        ranked = xp.take(gain, self._ranked.order)
        if metric == "map":
            hits = xp.cumulative_sum(xp.astype(ranked > 0.0, xp.int64), include_initial=True)
            before = xp.take(hits, xp.take(self._queries.starts, self._queries.query))
            ranked = ranked * to_float(hits[1:] - before)
        return exact_sum(ranked * worth) + unmatched

    def _rank(self, margins: Array) -> None:
        xp, queries, ranked = self._kernels.backend.xp, self._queries, self._ranked
        ranked.given[...] = xp.take(margins[0, :], queries.row)
        if self._longest <= _LONGEST_COUNTED:
            self._count_ranks()
            return
        order = xp.argsort(0.0 - ranked.given, stable=True)
        ranked.order[...] = xp.take(order, xp.argsort(xp.take(queries.query, order), stable=True))

    def _gains(self, metric: str, top: int) -> tuple[np.ndarray, np.ndarray]:
        """Return gains [slot] over the best total of the ``top`` places, and that total [query]."""
        gain, worth = self._relevance, self._discount[self._place]
        if metric == "map":
            gain, worth = (gain > 0) * 1.0, np.ones(len(gain))
        elif metric == "ndcg" and self._aim.exp_gain:
            gain = exp(gain / LOG2_E) - 1.0
        ideal = gain[np.lexsort((-gain, self._query))]
        best = np.bincount(self._query, ideal * worth * (self._place < top))
        return gain / np.where(best > 0, best, 1.0)[self._query], best

    def _score_tables(self, metric: str, top: int) -> tuple[Array, Array, float]:
        gain, best = self._gains(metric, top)
        share = self._weight / exact_sum(self._weight)
        worth = 1.0 / (self._place + 1) if metric == "map" else self._discount[self._place]
        worth = worth * (self._place < top) * share[self._query]
        backend = self._kernels.backend
        return backend.asarray(gain), backend.asarray(worth), exact_sum(share * (best == 0))
