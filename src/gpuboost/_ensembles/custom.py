"""Users' objectives and metrics: functions of (y_true, y_pred), on the backend's arrays."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import brentq

from gpuboost._backend import Array, backend_of, to_float64
from gpuboost._data.dataset import Dataset
from gpuboost._data.sums import exact_mean
from gpuboost._formulas.primitives import to_float

# Times the largest weight, this is still far from overflowing.
_LARGEST_DERIVATIVE = 1e120
_FARTHEST_INTERCEPT = 1e101


def as_given(values: Array) -> Array:
    """Copy [output, row] as users hold it: a vector, or a matrix with a column for each output."""
    return to_float(values[0, :] if values.shape[0] == 1 else values.T)


def labels_of(targets: Array) -> Array:
    xp = backend_of(targets).xp
    is_one_hot = targets.dtype == xp.uint8 and targets.shape[0] > 1
    return to_float(xp.argmax(targets, axis=0)) if is_one_hot else as_given(targets)


def takes_weight(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)


def name_of(function: Any) -> str:
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


class CustomObjective:
    """The search applies the weights, so a function that asks for them gets ones."""

    def __init__(self, function: Callable[..., Any], data: Dataset, needs_hessian: bool) -> None:
        self._function, self._needs_hessian = function, needs_hessian
        self._backend, self._labels = backend_of(data.targets), labels_of(data.targets)
        self._takes_weight = "sample_weight" in inspect.signature(function).parameters

    def derivatives(self, margins: Array, round_index: int) -> tuple[Array, Array]:
        """Return checked [output, row] of each."""
        xp, when = self._backend.xp, f"in round {round_index}"
        gradient, hessian = self._call(margins)
        for name, values in (("gradient", gradient), ("hessian", hessian)):
            if not bool(xp.all(xp.abs(values) < _LARGEST_DERIVATIVE)):
                raise ValueError(
                    f"objective gave a {name} that is NaN or above {_LARGEST_DERIVATIVE:g} {when}. "
                    "If the margins diverged, lower learning_rate or set max_delta_step."
                )
        if self._needs_hessian and bool(xp.any(hessian < 0.0)):
            raise ValueError(
                f"objective gave a negative hessian {when}. Give a positive stand-in for it, or "
                "set use_hessian=False."
            )
        if self._needs_hessian and round_index == 0 and not bool(xp.any(hessian > 0.0)):
            raise ValueError("objective gave only hessians of zero. Set use_hessian=False.")
        return gradient, hessian

    def best_constants(self, outputs: int, weight: Array | None) -> np.ndarray:
        """Walk downhill from zero in growing steps, to where the mean gradient changes its sign."""
        constants = np.zeros(outputs)
        for output in range(outputs):

            @cache
            def slope(margin: float, output: int = output) -> float:
                constants[output] = margin
                margins = self._backend.zeros((outputs, self._labels.shape[0]), self._labels.dtype)
                gradient = self._call(margins + self._backend.asarray(constants)[:, None])[0]
                xp = self._backend.xp
                is_sound = bool(xp.all(xp.abs(gradient) < _LARGEST_DERIVATIVE))
                return exact_mean(gradient[output, :], weight) if is_sound else math.nan

            constants[output] = _root(slope)
        return constants

    def _call(self, margins: Array) -> tuple[Array, Array]:
        backend, given = self._backend, as_given(margins)
        options = (
            {"sample_weight": backend.xp.ones_like(margins[0, :])} if self._takes_weight else {}
        )
        result = self._function(to_float(self._labels), given, **options)
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        shapes = [getattr(each, "shape", None) for each in result] if is_pair else None
        if shapes != [given.shape] * 2:
            raise ValueError(
                f"objective must return (gradient, hessian), two arrays of shape {given.shape}, "
                f"got {shapes or type(result).__name__}."
            )
        arrays = (np.asarray(x) if backend_of(x).name == "numpy" else x for x in result)
        gradient, hessian = (to_float64(backend.asarray(each)) for each in arrays)
        if given.ndim == 1:
            return gradient[None, :], hessian[None, :]
        return gradient.T, hessian.T


def _root(slope: Callable[[float], float]) -> float:
    """Return 0 if the loss falls for ever, or stops being finite on the way."""
    near, far = 0.0, -math.copysign(1.0, slope(0.0))
    while abs(slope(0.0)) > 0 and abs(far) < _FARTHEST_INTERCEPT and not math.isnan(slope(far)):
        if slope(far) * far > 0:
            return float(brentq(slope, near, far, xtol=1e-300, rtol=1e-15, disp=False))
        near, far = far, 2.0 * far
    return 0.0
