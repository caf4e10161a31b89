"""Losses: their derivatives, and the links between margins and predictions."""

from collections.abc import Callable
from dataclasses import dataclass

from gpuboost._formulas.elementary import absolute, exp, log, maximum, sigmoid
from gpuboost._formulas.primitives import Value, where

# As in xgboost. It bounds the Newton step of a row that is predicted with certainty.
_LEAST_HESSIAN = 1e-16


@dataclass(frozen=True)
class Loss:
    """A twice differentiable loss.

    Attributes
    ----------
    gradient, hessian : formula of (margin, target)
        Derivatives by the margin. The hessian is positive.
    link : formula
        From the mean target to the best constant margin.
    response : formula or None
        From a margin to a prediction. None stands for the softmax over all outputs, and then
        the derivatives take the class's probability in place of its margin.
    """

    gradient: Callable[[Value, Value], Value]
    hessian: Callable[[Value, Value], Value]
    link: Callable[[Value], Value]
    response: Callable[[Value], Value] | None


def identity(x: Value) -> Value:
    return x


def residual(prediction: Value, target: Value) -> Value:
    return prediction - target


def unit_hessian(margin: Value, target: Value) -> Value:
    return 1.0


def logit(probability: Value) -> Value:
    return log(probability) - log(1.0 - probability)


def _rarer_probability(margin: Value) -> Value:
    """The smaller of p and 1 - p, which keeps its precision where p rounds to 1."""
    odds = exp(-absolute(margin))
    return odds / (1.0 + odds)


def logistic_gradient(margin: Value, target: Value) -> Value:
    rarer = _rarer_probability(margin)
    return where(margin > 0.0, (1.0 - target) - rarer, rarer - target)


def logistic_hessian(margin: Value, target: Value) -> Value:
    rarer = _rarer_probability(margin)
    return maximum(rarer * (1.0 - rarer), _LEAST_HESSIAN)


def softmax_hessian(probability: Value, target: Value) -> Value:
    """The absolute residual, as in xgboost 3.5. Its mean is 2p(1 - p), and it bounds each step."""
    return maximum(absolute(probability - target), _LEAST_HESSIAN)


SQUARED_ERROR = Loss(residual, unit_hessian, identity, identity)
LOGISTIC = Loss(logistic_gradient, logistic_hessian, logit, sigmoid)
SOFTMAX = Loss(residual, softmax_hessian, log, None)
