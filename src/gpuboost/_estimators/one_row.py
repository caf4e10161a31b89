"""Predict for one row of floats in microseconds, by replaying kernels on fixed buffers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost._backend import HOST
from gpuboost._ensembles.metrics import respond
from gpuboost._formulas.elementary import sigmoid_of_opposite
from gpuboost._formulas.losses import Loss
from gpuboost._kernels import open_kernels
from gpuboost._kernels.contract import Kernels
from gpuboost._trees.forest import Forest

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def is_plain_row(X: Any, width: int) -> bool:
    return type(X) is np.ndarray and X.shape == (1, width) and X.dtype in _FLOATS


class RowServer:
    """Serves one thread at a time. ``responses`` are blocks of columns, [1, output] each."""

    def __init__(self, forest: Forest, width: int, loss: Loss, has_two_classes: bool) -> None:
        outputs = len(forest.intercept)
        self.row, self._intercept = np.zeros((1, width)), forest.intercept[None, :]
        self.margins = np.zeros((1, outputs))
        with open_kernels(HOST, 1) as kernels:
            self._replay: Callable[[], None] = kernels.repeatable(
                lambda: self._record(kernels, forest, loss, has_two_classes)
            )

    def serve(self, X: np.ndarray) -> None:
        self.row[...] = X
        self.margins[...] = self._intercept
        self._replay()

    def _record(self, kernels: Kernels, forest: Forest, loss: Loss, has_two_classes: bool) -> None:
        margins = self.margins.T
        for first_tree, edges, trees in forest.uploaded(HOST):
            kernels.add_trees(
                kernels.bin_columns(self.row, edges), trees, margins, first_tree % len(margins)
            )
        self.responses = [respond(kernels, loss, margins).T]
        if has_two_classes:
            self.responses.insert(0, kernels.apply(sigmoid_of_opposite, margins))
