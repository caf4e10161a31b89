"""Losses: their derivatives, and the links between margins and predictions."""

from collections.abc import Callable
from dataclasses import dataclass

from gpuboost._formulas.elementary import absolute, exp, log, maximum, minimum, sigmoid
from gpuboost._formulas.primitives import Value, square_root, where

# As in xgboost. It bounds the Newton step of a row that is predicted with certainty.
_LEAST_HESSIAN = 1e-16
LARGEST_EXPONENT = 240.0
"""Derivatives saturate at this margin, which is past any target's logarithm, to stay finite."""


@dataclass(frozen=True)
class Loss:
    """A loss with at most one parameter.

    Attributes
    ----------
    gradient, hessian : formula of (margin, target, parameter)
        The derivative by the margin, and the second derivative or a positive stand-in for it.
    link : formula
        From the mean target to the best constant margin.
    response : formula or None
        From a margin to a prediction. None stands for the softmax over all outputs, and then
        the derivatives take the class's probability in place of its margin.
    """

    gradient: Callable[[Value, Value, Value], Value]
    hessian: Callable[[Value, Value, Value], Value]
    link: Callable[[Value], Value]
    response: Callable[[Value], Value] | None


def identity(x: Value) -> Value:
    return x


def residual(prediction: Value, target: Value, parameter: Value) -> Value:
    return prediction - target


def unit_hessian(margin: Value, target: Value, parameter: Value) -> Value:
    return 1.0


def logit(probability: Value) -> Value:
    return log(probability) - log(1.0 - probability)


def _rarer_probability(margin: Value) -> Value:
    """The smaller of p and 1 - p, which keeps its precision where p rounds to 1."""
    odds = exp(-absolute(margin))
    return odds / (1.0 + odds)


def logistic_gradient(margin: Value, target: Value, parameter: Value) -> Value:
    rarer = _rarer_probability(margin)
    return where(margin > 0.0, (1.0 - target) - rarer, rarer - target)


def logistic_hessian(margin: Value, target: Value, parameter: Value) -> Value:
    rarer = _rarer_probability(margin)
    return maximum(rarer * (1.0 - rarer), _LEAST_HESSIAN)


def softmax_hessian(probability: Value, target: Value, parameter: Value) -> Value:
    """The absolute residual, as in xgboost 3.5. Its mean is 2p(1 - p), and it bounds each step."""
    return maximum(absolute(probability - target), _LEAST_HESSIAN)


def quantile_gradient(margin: Value, target: Value, level: Value) -> Value:
    return where(margin > target, 1.0 - level, where(margin < target, -level, 0.0))


def huber_weight(miss: Value, slope: Value) -> Value:
    """The pseudo-Huber loss's gradient over the miss: 1 nearby, and falling past the slope."""
    return slope / square_root(miss * miss + slope * slope)


def huber_loss(miss: Value, slope: Value) -> Value:
    """This form of slope² (sqrt(1 + (miss / slope)²) - 1) does not cancel."""
    weight = huber_weight(miss, slope)
    return miss * miss * weight / (1.0 + weight)


def huber_gradient(margin: Value, target: Value, slope: Value) -> Value:
    return (margin - target) * huber_weight(margin - target, slope)


def _saturated(margin: Value) -> Value:
    return maximum(minimum(margin, LARGEST_EXPONENT), -LARGEST_EXPONENT)


def tweedie_gradient(margin: Value, target: Value, power: Value) -> Value:
    """A power of 1 gives the Poisson loss, and 2 the gamma loss."""
    return (exp(_saturated(margin)) - target) * exp((1.0 - power) * _saturated(margin))


def tweedie_hessian(margin: Value, target: Value, power: Value) -> Value:
    """It is the second derivative where the prediction is right, and it bounds each step by 2."""
    return 0.5 * (exp(_saturated(margin)) + target) * exp((1.0 - power) * _saturated(margin))


def exponential_hessian(margin: Value, target: Value, parameter: Value) -> Value:
    """The loss is exp(∓margin / 2), so that the margin is the log odds as in the logistic loss."""
    return 0.25 * exp((0.5 - target) * _saturated(margin))


def exponential_gradient(margin: Value, target: Value, parameter: Value) -> Value:
    return (2.0 - 4.0 * target) * exponential_hessian(margin, target, parameter)


def given_gradient(gradient: Value, hessian: Value, parameter: Value) -> Value:
    return gradient


def given_hessian(gradient: Value, hessian: Value, parameter: Value) -> Value:
    return hessian


GIVEN = Loss(given_gradient, given_hessian, identity, identity)
"""For derivatives that are computed beforehand, and passed in place of margins and targets."""
QUANTILE = Loss(quantile_gradient, unit_hessian, identity, identity)
PSEUDO_HUBER = Loss(huber_gradient, unit_hessian, identity, identity)
TWEEDIE = Loss(tweedie_gradient, tweedie_hessian, log, exp)
EXPONENTIAL = Loss(exponential_gradient, exponential_hessian, logit, sigmoid)
SQUARED_ERROR = Loss(residual, unit_hessian, identity, identity)
LOGISTIC = Loss(logistic_gradient, logistic_hessian, logit, sigmoid)
SOFTMAX = Loss(residual, softmax_hessian, log, None)
