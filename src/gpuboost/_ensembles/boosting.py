"""Second-order gradient boosting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost._backend import Array, backend_of
from gpuboost._data.binning import bin_for_search
from gpuboost._data.dataset import Dataset
from gpuboost._data.edges import find_edges
from gpuboost._data.sums import exact_mean
from gpuboost._ensembles.line_search import LineSearch
from gpuboost._ensembles.metrics import Scored
from gpuboost._ensembles.monitor import Monitor
from gpuboost._ensembles.objectives import Objective
from gpuboost._formulas.primitives import to_float, to_integer
from gpuboost._formulas.random import FOR_TREES, draw
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Targets, Trees
from gpuboost._trees.forest import Forest, GrownTree, constant_margins, leaf_values
from gpuboost._trees.newton import NewtonSearch, NewtonSettings


@dataclass(frozen=True)
class BoostingSettings:
    objective: Objective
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
    """Return the best constant margins, which are mostly the mean targets through the link."""
    objective = settings.objective
    outputs = max(train.targets.shape[0], len(objective.parameters))
    if settings.base_score is not None:
        return objective.loss.link(np.full(outputs, float(settings.base_score)))
    if objective.line_search is not None:
        target = train.targets[0, :]
        rows = (target, _weight(train), to_integer(target * 0.0), 1)
        return np.concatenate([objective.line_search(*rows, each) for each in objective.parameters])
    targets = (to_float(train.targets[output, :]) for output in range(outputs))
    return objective.loss.link(np.array([exact_mean(target, train.weight) for target in targets]))


def _weight(data: Dataset) -> Array:
    ones = backend_of(data.targets).xp.ones_like
    return ones(data.targets[0, :]) if data.weight is None else data.weight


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
        self._objective, self._loss = settings.objective, settings.objective.loss
        self._rate = float(settings.tree.learning_rate)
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
            Scored(
                kernels, self._loss, margins, data.targets, data.weight, self._objective.parameters
            )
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
            if self._objective.line_search is not None:
                trees[-1] = self._search_leaves(trees[-1], output, self._objective.line_search)
            if not np.abs(trees[-1].value).max() < self._objective.largest_leaf:
                raise ValueError(
                    f"The margins diverged in round {round_index}. Lower learning_rate, or raise "
                    "reg_lambda."
                )
        return trees

    def _add_tree(self, output: int) -> None:
        inputs, weight = self._loss_inputs[output, :], self._train.weight
        weighted = weight is not None
        target = self._train.targets[output % self._train.targets.shape[0], :]
        parameter = self._objective.parameter(output)
        self._search.grow(
            self._loss, Targets(inputs, target, weight if weighted else inputs, weighted, parameter)
        )
        if self._objective.line_search is None:
            self._add_to_margins(self._search.work.tree, output)

    def _search_leaves(self, grown: GrownTree, output: int, search: LineSearch) -> GrownTree:
        """Give the last tree the best leaves for all the training rows, and add it."""
        backend, tree, nodes = self._kernels.backend, self._search.work.tree, len(grown.left)
        numbered = tree._replace(value=to_float(backend.arange(nodes)))
        leaves = to_integer(leaf_values(self._kernels, numbered, self._columns[0])[0, :])
        residuals = self._train.targets[0, :] - self._margins[0][output, :]
        parameter = self._objective.parameter(output)
        value = self._rate * search(residuals, _weight(self._train), leaves, nodes, parameter)
        self._add_to_margins(tree._replace(value=backend.asarray(value)), output)
        return grown._replace(value=value[:, None])

    def _add_to_margins(self, tree: Trees, output: int) -> None:
        for columns, margins in zip(self._columns, self._margins, strict=True):
            self._kernels.add_trees(columns, tree, margins, output)
