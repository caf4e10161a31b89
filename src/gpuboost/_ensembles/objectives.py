"""GBDT's objectives, under xgboost's names."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from gpuboost._ensembles.line_search import LineSearch, huber_centres, quantiles
from gpuboost._ensembles.ranking import Lambdas
from gpuboost._formulas import losses
from gpuboost._formulas.losses import Loss

# Above any sound step for targets within their limit, and low enough that nothing has overflowed.
_LARGEST_LEAF = 1e110


@dataclass(frozen=True)
class Objective:
    """A loss with all that training and prediction need to know about it.

    Attributes
    ----------
    kinds
        The first is the kind of target. Each admits the metrics that name it.
    parameters
        The loss's parameter. Where there are several, each gets an output of its own.
    taken_from
        The estimator's parameter that sets them, if any does.
    line_search
        If given, it sets the intercept and the leaves, and the trees only group the rows.
    function, aim
        If either is given, the derivatives come from a user's function or from LambdaMART.
    """

    loss: Loss
    kinds: tuple[str, ...]
    metric: str
    finish: Literal["sum", "exp", "sigmoid", "softmax"] = "sum"
    parameters: tuple[float, ...] = (0.0,)
    taken_from: str | None = None
    line_search: LineSearch | None = None
    largest_leaf: float = _LARGEST_LEAF
    function: Callable[..., Any] | None = None
    aim: Lambdas | None = None

    def parameter(self, output: int) -> float:
        return self.parameters[output % len(self.parameters)]


_TWEEDIE = Objective(
    losses.TWEEDIE,
    ("regression", "positive", "tweedie"),
    "tweedie-nloglik",
    "exp",
    taken_from="tweedie_variance_power",
    largest_leaf=losses.LARGEST_EXPONENT,
)
_FIXED_POWER = replace(_TWEEDIE, kinds=("regression", "positive"), taken_from=None)
_QUANTILE = Objective(
    losses.QUANTILE,
    ("regression", "quantile"),
    "quantile",
    taken_from="quantile_alpha",
    line_search=quantiles,
)
_SOFTMAX = Objective(losses.SOFTMAX, ("multiclass",), "mlogloss", "softmax")

OBJECTIVES = {
    "regression": {
        "reg:squarederror": Objective(losses.SQUARED_ERROR, ("regression",), "rmse"),
        "reg:absoluteerror": replace(
            _QUANTILE, kinds=("regression",), metric="mae", parameters=(0.5,), taken_from=None
        ),
        "reg:pseudohubererror": Objective(
            losses.PSEUDO_HUBER,
            ("regression", "huber"),
            "mphe",
            taken_from="huber_slope",
            line_search=huber_centres,
        ),
        "reg:quantileerror": _QUANTILE,
        "count:poisson": replace(_FIXED_POWER, metric="poisson-nloglik", parameters=(1.0,)),
        "reg:gamma": replace(
            _FIXED_POWER,
            kinds=("regression", "positive", "gamma"),
            metric="gamma-deviance",
            parameters=(2.0,),
        ),
        "reg:tweedie": _TWEEDIE,
    },
    "binary": {
        "binary:logistic": Objective(losses.LOGISTIC, ("binary",), "logloss", "sigmoid"),
        "binary:exponential": Objective(
            losses.EXPONENTIAL,
            ("binary",),
            "logloss",
            "sigmoid",
            largest_leaf=losses.LARGEST_EXPONENT,
        ),
    },
    # xgboost's classifier also takes its default, binary:logistic, to mean softmax.
    "multiclass": dict.fromkeys(("multi:softprob", "multi:softmax", "binary:logistic"), _SOFTMAX),
    "ranking": {
        "rank:ndcg": Objective(losses.GIVEN, ("ranking",), "ndcg", aim=Lambdas("ndcg")),
        "rank:map": Objective(losses.GIVEN, ("ranking",), "map", aim=Lambdas("map")),
        "rank:pairwise": Objective(losses.GIVEN, ("ranking",), "ndcg", aim=Lambdas("pairwise")),
    },
}
"""For each kind of target, the first is the default."""
