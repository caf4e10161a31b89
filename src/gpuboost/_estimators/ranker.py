"""The GBDT ranker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import RegressorTags

from gpuboost._backend import HOST, Array, backend_of, to_host
from gpuboost._data.dataset import Dataset, make_dataset
from gpuboost._data.tables import open_table
from gpuboost._data.targets import check_queries, check_target, check_weight
from gpuboost._ensembles.metrics import Scored, find_metrics
from gpuboost._ensembles.objectives import Objective
from gpuboost._estimators.base import documented
from gpuboost._estimators.boosted_fit import (
    BOOSTING_ATTRIBUTES,
    BOOSTING_PARAMETERS,
    BoostedTrees,
    Given,
    for_each_set,
)
from gpuboost._kernels import open_kernels

# As in xgboost.
_HIGHEST_GRADE = 31


@documented(parameters=BOOSTING_PARAMETERS, attributes=BOOSTING_ATTRIBUTES)
@dataclass(kw_only=True, repr=False, eq=False)
class GBDTRanker(BoostedTrees):
    """LambdaMART: scores that put each query's rows in the order of their relevance.

    Parameters
    ----------
    objective : {"rank:ndcg", "rank:map", "rank:pairwise"}, default="rank:ndcg"
    lambdarank_num_pair_per_sample : int, default=32
        A pair of rows counts if one of them is among this many at the top.
    ndcg_exp_gain : bool, default=True
        Whether NDCG's gain is 2**y - 1, or y.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from gpuboost import GBDTRanker
    >>> X, y, qid = [[0], [1], [2]] * 20, [0, 1, 2] * 20, sorted([*range(20)] * 3)
    >>> GBDTRanker(n_estimators=5).fit(X, y, qid=qid).predict([[2], [0], [1]]).argsort().tolist()
    [1, 2, 0]
    """

    lambdarank_num_pair_per_sample: int = 32
    ndcg_exp_gain: bool = True

    _class_count = 0
    _target_kind = "ranking"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        group: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_qid: Sequence[Any] | None = None,
        eval_group: Sequence[Any] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        xgb_model: Any = None,
        verbose: bool | None = None,
    ) -> Self:
        """Train. The arguments that are not listed here are as in `GBDTRegressor.fit`.

        Parameters
        ----------
        y : array of shape (n_samples,)
            Relevance, from 0 up. For MAP, any above 0 is relevant.
        qid : array of shape (n_samples,), optional
            Each row's query, in any order. A table may hold it as the column "qid".
        group : array of shape (n_queries,), optional
            In place of ``qid``: the sizes of the queries, whose rows are consecutive.
        sample_weight : array, optional
            A weight for each query, in the order of ``group`` or of the sorted ids. Or one for each
            row, which is the same within a query.
        eval_qid, eval_group : list of arrays, optional
            For each entry of ``eval_set``.
        """
        sets = for_each_set(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            eval_qid=eval_qid,
            eval_group=eval_group,
        )
        validation = [_given(f" of eval_set[{entry}]", *each) for entry, each in enumerate(sets)]
        train = _given("", X, y, sample_weight, base_margin, qid, group)
        return self._fit(train, validation, xgb_model, verbose)

    def predict(self, X: Any, *, iteration_range: Any = None, base_margin: Any = None) -> Array:
        """Return float64 scores, which are higher for the more relevant rows of a query."""
        if (row := self._one_row(X, iteration_range, base_margin, False)) is not None:
            return row[0]
        model = self._for_call(iteration_range, base_margin)
        return model._from_outputs(X, lambda _, margins: margins[0, :])

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return self._by_round(X, base_margin, lambda _, margins: margins[0, :])

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, group: Any = None
    ) -> float:
        """Return the last ``eval_metric``, or else the objective's, averaged over the queries."""
        given = _given("", X, y, sample_weight, None, qid, group)
        scores, objective = to_host(self.predict(given.X))[:, None], self._training_objective()
        data = make_dataset(HOST, scores, self._targets(y, "y", len(scores), False), given.weight)
        data = self._for_objective(data).with_extras(None, given.query)
        *_, metric = find_metrics(self.eval_metric, objective).values()
        with open_kernels(HOST, self.n_jobs) as kernels:
            return metric.compute(Scored.of(kernels, objective, data, data.X.T))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Its scores are values, and scikit-learn's partial dependence takes only two types.
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.required = True
        return tags

    def _targets(self, y: Any, name: str, rows: int, training: bool) -> Array:
        return check_target(y, name, rows)

    def _check_training(self, train: Dataset) -> None:
        """`_for_objective` checks every set."""

    def _training_objective(self) -> Objective:
        objective, top = self._objective, int(self.lambdarank_num_pair_per_sample)
        assert objective.aim is not None
        aim = objective.aim._replace(top=top, exp_gain=bool(self.ndcg_exp_gain))
        return replace(objective, aim=aim, metric=f"{objective.metric}@{top}")

    def _for_objective(self, data: Dataset) -> Dataset:
        xp = backend_of(data.targets).xp
        lowest, highest = float(xp.min(data.targets)), float(xp.max(data.targets))
        if lowest < 0:
            raise ValueError(f"A ranker needs y of at least 0, and y has {lowest:g}.")
        if highest > _HIGHEST_GRADE and self.ndcg_exp_gain:
            raise ValueError(
                f"y has {highest:g}, and above {_HIGHEST_GRADE} needs ndcg_exp_gain=False."
            )
        return data

    def _with_extras(self, data: Dataset, given: Given, suffix: str) -> Dataset:
        data = super()._with_extras(data, given, suffix)
        if not suffix and _is_constant(to_host(data.targets)[0], np.asarray(data.query)):
            raise ValueError(
                "No query has two rows of different relevance, so there is no order to learn."
            )
        return data


def _is_constant(values: np.ndarray, query: np.ndarray) -> bool:
    """Say whether the values are equal within each query."""
    any_value = np.zeros(int(query.max()) + 1)
    any_value[query] = values
    return bool((any_value[query] == values).all())


def _given(
    suffix: str, X: Any, y: Any, weight: Any, base_margin: Any, qid: Any, group: Any
) -> Given:
    table = open_table(X, f"X{suffix}")
    if "qid" in (table.names or ()):
        frame = nw.from_native(X, eager_only=True)
        qid = frame["qid"].to_native() if qid is None and group is None else qid
        X = frame.drop("qid").to_native()
    query = check_queries(qid, group, suffix, table.shape[0])
    if weight is None:
        return Given(X, y, None, base_margin, query)
    name, queries = f"sample_weight{suffix}", int(query.max()) + 1
    is_by_query = np.shape(weight) == (queries,)
    with backend_of(weight).activated():
        weight = to_host(check_weight(weight, name, queries if is_by_query else len(query)))
    if not (is_by_query or _is_constant(weight, query)):
        raise ValueError(f"{name} must be the same for all rows of a query.")
    return Given(X, y, weight[query] if is_by_query else weight, base_margin, query)
