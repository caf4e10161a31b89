"""Help with writing a custom objective for GBDT."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost._backend import HOST, Array, backend_of, to_float64, to_host

__all__ = ["check_gradient"]

_STEP = 1e-5


def check_gradient(
    loss: Callable[[Array, Array], Array],
    objective: Callable[[Array, Array], tuple[Array, Array]],
    y_true: Any,
    y_pred: Any,
    *,
    hessian: bool = True,
    rtol: float = 1e-4,
) -> None:
    """Raise `ValueError` unless an objective's derivatives agree with finite differences.

    Parameters
    ----------
    loss : function of (y_true, y_pred)
        The loss of each row.
    objective : function of (y_true, y_pred)
        The gradient and the hessian, each in the shape of ``y_pred``.
    y_true, y_pred : arrays on any backend
        Where to compare. Keep the margins ``y_pred`` away from any kinks of the loss.
    hessian : bool, default=True
        False skips the hessian, as for one that only stands in for the second derivative.
    rtol : float, default=1e-4
        The error allowed, over the size of the derivative plus its mean size.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuboost.losses import check_gradient
    >>> y, margins = np.array([0.0, 1.0]), np.array([0.5, 3.0])
    >>> check_gradient(lambda y, m: (m - y) ** 2, lambda y, m: (m - y, m * 0 + 2), y, margins)
    Traceback (most recent call last):
    ValueError: The gradient of row 1 is 2, and finite differences give 4.
    """
    backend = backend_of(y_pred)
    y_true, y_pred = (np.asarray(x) if backend is HOST else x for x in (y_true, y_pred))
    margins = to_host(to_float64(y_pred))

    def at(function: Callable[..., Any], point: np.ndarray) -> Any:
        return function(y_true, backend.asarray(point.copy()))

    def table(values: Array) -> np.ndarray:
        return to_host(values).reshape(len(margins), -1)

    given = at(objective, margins)
    if [getattr(each, "shape", None) for each in given] != [margins.shape] * 2:
        raise ValueError(f"objective must return two arrays of shape {margins.shape}.")
    for output in range(margins.size // len(margins)):
        move = np.zeros_like(table(margins))
        move[:, output] = _STEP * np.maximum(np.abs(table(margins)[:, output]), 1.0)
        points = [margins + sign * move.reshape(margins.shape) for sign in (1, -1)]
        losses = [table(at(loss, point))[:, 0] for point in points]
        slopes = [table(at(objective, point)[0])[:, output] for point in points]
        checks = [("gradient", given[0], losses), ("hessian", given[1], slopes)]
        for name, values, (above, below) in checks[: 1 + hessian]:
            _compare(name, table(values)[:, output], (above - below) / (2 * move[:, output]), rtol)


def _compare(name: str, given: np.ndarray, expected: np.ndarray, rtol: float) -> None:
    excess = np.abs(given - expected) - rtol * (np.abs(expected) + np.abs(expected).mean())
    row = int(np.argmax(excess))
    if not excess[row] <= 0:
        raise ValueError(
            f"The {name} of row {row} is {given[row]:.6g}, and finite differences give "
            f"{expected[row]:.6g}."
        )
