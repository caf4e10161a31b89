"""Second-order gradient boosting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost._backend import Array
from gpuboost._data.binning import bin_for_search
from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import find_edges
from gpuboost._data.sums import exact_mean
from gpuboost._ensembles.metrics import Scored
from gpuboost._ensembles.monitor import Monitor
from gpuboost._formulas.losses import Loss
from gpuboost._formulas.primitives import to_float
from gpuboost._formulas.random import FOR_TREES, draw
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Targets
from gpuboost._trees.forest import Forest, GrownTree, constant_margins
from gpuboost._trees.newton import NewtonSearch, NewtonSettings

# Above any sound step for targets within their limit, and low enough that nothing has overflowed.
_LARGEST_LEAF = 1e110


@dataclass(frozen=True)
class BoostingSettings:
    loss: Loss
    rounds: int
    max_bin: int
    base_score: float | None
    seed: int
    tree: NewtonSettings


def boost(
    kernels: Kernels,
    train: Dataset,
    validation: Sequence[Dataset],
    settings: BoostingSettings,
    monitor: Monitor,
) -> Forest:
    """Add a tree for each output in each round, and return those up to the monitor's choice."""
    edges = find_edges(kernels, train, settings.max_bin, settings.seed)
    intercept = _intercept(train, settings)
    booster = _Booster(kernels, [train, *validation], edges, intercept, settings)
    trees: list[GrownTree] = []
    for round_index in range(settings.rounds):
        trees += booster.add_round(round_index)
        monitor.record(*booster.scored)
        if monitor.should_stop:
            break
    return Forest.of(kernels, intercept, trees[: monitor.rounds_to_keep * len(intercept)], edges)


def _intercept(train: Dataset, settings: BoostingSettings) -> np.ndarray:
    """Return the best constant margins: the weighted mean targets, through the link."""
    outputs = train.targets.shape[0]
    if settings.base_score is not None:
        return settings.loss.link(np.full(outputs, float(settings.base_score)))
    targets = (to_float(train.targets[output, :]) for output in range(outputs))
    return settings.loss.link(np.array([exact_mean(target, train.weight) for target in targets]))


class _Booster:
    """The margins of the training set and the validation sets, and the step that improves them."""

    def __init__(
        self,
        kernels: Kernels,
        datasets: Sequence[Dataset],
        edges: np.ndarray,
        intercept: np.ndarray,
        settings: BoostingSettings,
    ) -> None:
        backend = kernels.backend
        self._kernels = kernels
        self._loss = settings.loss
        self._train = datasets[0]
        self._trees_key = draw(settings.seed, FOR_TREES)
        counts = self._train.level_counts
        self._columns = [bin_for_search(kernels, data.X, edges, counts) for data in datasets]
        self._margins = [constant_margins(backend, intercept, data.X.shape[0]) for data in datasets]
        self._loss_inputs: Array = self._margins[0]
        if self._loss.response is None:
            self._loss_inputs = backend.xp.empty_like(self._margins[0])
        self._search = NewtonSearch(kernels, self._columns[0], settings.tree)
        self._steps = [
            self._search.repeatable(partial(self._add_tree, output))
            for output in range(len(intercept))
        ]
        self.scored = [
            Scored(kernels, self._loss, margins, data.targets, data.weight)
            for margins, data in zip(self._margins, datasets, strict=True)
        ]

    def add_round(self, round_index: int) -> list[GrownTree]:
        if self._loss.response is None:
            self._kernels.softmax(self._margins[0], self._loss_inputs)
        trees = []
        for output, step in enumerate(self._steps):
            self._search.set_key(draw(self._trees_key, round_index * len(self._steps) + output))
            step()
            trees.append(self._search.grower.fetch())
            if not np.abs(trees[-1].value).max() < _LARGEST_LEAF:
                raise ValueError(
                    f"The margins diverged in round {round_index}. Lower learning_rate, or raise "
                    "reg_lambda."
                )
        return trees

    def _add_tree(self, output: int) -> None:
        inputs, weight = self._loss_inputs[output, :], self._train.weight
        weighted = weight is not None
        targets = Targets(
            inputs, self._train.targets[output, :], weight if weighted else inputs, weighted
        )
        self._search.grow(self._loss, targets)
        for columns, margins in zip(self._columns, self._margins, strict=True):
            self._kernels.add_trees(columns, self._search.work.tree, margins, output)
