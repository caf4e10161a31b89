"""The state of gradient boosting, and the step that adds a round."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._data.binning import bin_for_search
from gpuboost._data.dataset import Dataset
from gpuboost._data.sums import exact_mean
from gpuboost._ensembles.custom import CustomObjective
from gpuboost._ensembles.line_search import Groups, LineSearch
from gpuboost._ensembles.metrics import Scored
from gpuboost._ensembles.objectives import Objective
from gpuboost._formulas.losses import GIVEN, unit_hessian
from gpuboost._formulas.primitives import to_float, to_integer, where
from gpuboost._formulas.random import FOR_TREES, draw
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Columns, Targets, Trees
from gpuboost._trees.forest import Forest, GrownTree, first_margins, leaf_values
from gpuboost._trees.newton import NewtonSearch, NewtonSettings


@dataclass(frozen=True)
class BoostingSettings:
    objective: Objective
    learning_rate: float
    base_score: float | None
    use_hessian: bool
    negative_subsample: float
    seed: int
    tree: NewtonSettings


class Binned(NamedTuple):
    kernels: Kernels
    data: Dataset
    edges: np.ndarray
    columns: Columns

    @classmethod
    def of(cls, kernels: Kernels, train: Dataset, edges: np.ndarray) -> "Binned":
        return cls(
            kernels, train, edges, bin_for_search(kernels, train.X, edges, train.level_counts)
        )

    def search(self, settings: BoostingSettings, holds_out: bool) -> NewtonSearch:
        has_chances = holds_out or settings.negative_subsample < 1
        return NewtonSearch(self.kernels, self.columns, settings.tree, has_chances, self.data.shard)


class Booster:
    """Rows that are ``held`` out get margins like the others, but never join a tree."""

    def __init__(
        self,
        train: Binned,
        search: NewtonSearch,
        settings: BoostingSettings,
        validation: Sequence[Dataset] = (),
        held: np.ndarray | None = None,
        intercept: np.ndarray | None = None,
    ) -> None:
        kernels, data, objective = train.kernels, train.data, settings.objective
        self._kernels, self._search, self._settings = kernels, search, settings
        self._datasets, self._objective = [data, *validation], objective
        self._takes_part = _taking_part(kernels, data, held)
        self._groups, self._custom = None, None
        weight = _product(data.weight, self._takes_part)
        if objective.line_search is not None:
            ones = kernels.backend.xp.ones_like(data.targets[0, :])
            self._groups = Groups.one(kernels, ones if weight is None else weight)
        if objective.function is not None:
            self._custom = CustomObjective(objective.function, data, settings.use_hessian)
        self.intercept = self._best_constants(weight) if intercept is None else intercept
        self._columns = [train.columns] + [
            bin_for_search(kernels, each.X, train.edges, data.level_counts) for each in validation
        ]
        self.margins = [
            first_margins(kernels.backend, self.intercept, each.X.shape[0], each.base_margin)
            for each in self._datasets
        ]
        self.scored = [
            Scored.of(kernels, objective, *each)
            for each in zip(self._datasets, self.margins, strict=True)
        ]
        self._trees_key = draw(settings.seed, FOR_TREES)
        self._prepare_steps()

    def add_round(self, round_index: int, rate: float) -> list[GrownTree]:
        """Add a tree for each output to the margins, and return them, with any orphans."""
        if self._source is not None:
            derivatives = self._source.derivatives(self.margins[0], round_index)
            self._inputs[...], self._targets[...] = derivatives
        elif self._objective.loss.response is None:
            self._kernels.softmax(self.margins[0], self._inputs)
        trees = []
        for output, step in enumerate(self._steps):
            self._search.set_tree(
                draw(self._trees_key, round_index * len(self._steps) + output), rate
            )
            step()
            trees.append(self._search.grower.fetch())
            if self._objective.line_search is not None:
                trees[-1] = self._search_leaves(
                    trees[-1], output, self._objective.line_search, rate
                )
            if not np.abs(trees[-1].value).max() < self._objective.largest_leaf:
                raise ValueError(
                    f"The margins diverged in round {round_index}. Lower learning_rate, or raise "
                    "reg_lambda."
                )
        return trees

    def replay(self, forest: Forest) -> Iterator[None]:
        """Add an earlier fit's trees to the margins, and yield after each of its rounds."""
        values = [forest.each_tree(self._kernels, data.X) for data in self._datasets]
        outputs = len(self.intercept)
        for _ in range(len(forest) // outputs):
            for margins, trees in zip(self.margins, values, strict=True):
                margins += self._kernels.backend.xp.concat(list(islice(trees, outputs)))
            yield

    def _best_constants(self, weight: Array | None) -> np.ndarray:
        """These are mostly the mean targets through the link."""
        objective, data = self._objective, self._datasets[0]
        count = data.targets.shape[0]
        outputs = max(count, len(objective.parameters))
        if self._settings.base_score is not None:
            return objective.loss.link(np.full(outputs, float(self._settings.base_score)))
        if data.base_margin is not None or objective.aim is not None:
            return np.zeros(outputs)
        if self._custom is not None and objective.finish == "sum":
            return self._custom.best_constants(outputs, weight)
        targets = [to_float(data.targets[output % count, :]) for output in range(outputs)]
        if objective.line_search is not None and self._groups is not None:
            levels = map(objective.parameter, range(outputs))
            return np.hstack([*map(partial(objective.line_search, self._groups), targets, levels)])
        return objective.loss.link(
            np.array([exact_mean(target, weight, data.peers) for target in targets])
        )

    def _prepare_steps(self) -> None:
        """Record the kernels of each output's tree."""
        xp, data, settings = self._kernels.backend.xp, self._datasets[0], self._settings
        self._source = self._custom or self.scored[0].ranking
        loss = self._objective.loss if self._source is None else GIVEN
        self._inputs, self._targets = self.margins[0], data.targets
        if self._source is not None or loss.response is None:
            self._inputs = xp.empty_like(self.margins[0])
        if self._source is not None:
            self._targets = xp.empty_like(self.margins[0])
        weight, chances = data.weight, self._takes_part
        if settings.negative_subsample < 1:
            shares = where(data.targets[0, :] == 0, float(settings.negative_subsample), 1.0)
            weight, chances = _product(weight, 1.0 / shares), _product(chances, shares)
        chances = self._search.chances(chances)
        loss = loss if settings.use_hessian else replace(loss, hessian=unit_hessian)
        self._steps: list[Callable[[], None]] = []
        for output in range(len(self.intercept)):
            inputs = self._inputs[output, :]
            targets = Targets(
                inputs,
                self._targets[output % self._targets.shape[0], :],
                inputs if weight is None else weight,
                weight is not None,
                self._objective.parameter(output),
            )
            finish = partial(self._finish_tree, output)
            self._steps.append(self._search.recipe(loss, targets, chances, finish))

    def _finish_tree(self, output: int) -> None:
        if self._objective.line_search is None:
            self._add_to_margins(self._search.work.tree, output)

    def _search_leaves(
        self, grown: GrownTree, output: int, search: LineSearch, rate: float
    ) -> GrownTree:
        """Give the last tree the best leaves for all the training rows, and add it."""
        assert self._groups is not None
        backend, tree, nodes = self._kernels.backend, self._search.work.tree, len(grown.left)
        numbered = tree._replace(value=to_float(backend.arange(nodes)))
        leaves = to_integer(leaf_values(self._kernels, numbered, self._columns[0])[0, :])
        residuals = self._targets[output % self._targets.shape[0], :] - self.margins[0][output, :]
        groups = self._groups._replace(numbers=leaves, total=nodes)
        steps = search(groups, residuals, self._objective.parameter(output))
        largest = self._search.work.rules.largest_step
        value = rate * self._settings.tree.constraints.enforce(grown, steps, largest)
        self._add_to_margins(tree._replace(value=backend.asarray(value)), output)
        return grown._replace(value=value[:, None])

    def _add_to_margins(self, tree: Trees, output: int) -> None:
        for columns, margins in zip(self._columns, self.margins, strict=True):
            self._kernels.add_trees(columns, tree, margins, output)


def _taking_part(kernels: Kernels, data: Dataset, held: np.ndarray | None) -> Array | None:
    if held is None:
        return None
    marks = np.ones(data.X.shape[0])
    marks[held] = 0.0
    return kernels.backend.asarray(marks)


def _product(first: Array | None, second: Array | None) -> Array | None:
    """None stands for ones."""
    return first if second is None else second if first is None else first * second
