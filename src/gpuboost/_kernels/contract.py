"""What every kernel set provides. Layouts are in `records`; `reference` is the specification."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpuboost._backend import Array, Backend
from gpuboost._formulas.impurity import Criterion
from gpuboost._formulas.losses import Loss
from gpuboost._kernels.records import (
    Batch,
    Columns,
    Draws,
    Edges,
    Growth,
    ImpurityWork,
    Targets,
    Trees,
    Workspace,
)

Item = TypeVar("Item")
Result = TypeVar("Result")
Step: TypeAlias = Callable[[Any, Any, int], None]
"""Scalar code of two records and the number of an item, which every kernel set can run."""


class Kernels(ABC):
    """Operations on one backend's arrays. They check no bounds and do not wait for the device."""

    backend: Backend
    histogram_bytes: int = 1 << 28
    """The memory that a grower may spend on histograms."""
    chunk_cells: int = 1 << 17
    """How many values whole-array code should work on at once."""
    binning_cells: int = 1 << 23
    """How many values to bin at once, where the bins are not kept."""
    lanes: int = 1
    """How many rows a step should work on side by side."""

    @abstractmethod
    def gather_columns(self, X: Array, rows: Array, features: Array) -> Array:
        """Return ``X[rows][:, features].T`` as float64, exactly. The indices are int64."""

    @abstractmethod
    def bin_columns(self, X: Array, edges: Edges) -> Columns:
        """Bin a float32 or float64 matrix of any layout. NaN goes to `MISSING_BIN`."""

    @abstractmethod
    def interleave(self, columns: Columns) -> Array:
        """Return the ``blocks`` of dense columns, with zeros past the last feature."""

    @abstractmethod
    def apply(self, formula: Callable[[Array], Array], values: Array) -> Array:
        """Map a formula over a contiguous float64 array."""

    @abstractmethod
    def for_each(self, step: Step, first: Any, second: Any, items: int, cost: int) -> None:
        """Run a step for each item, in any order. ``cost`` is about how many cells one reads."""

    def for_all(self, step: Step, first: Any, second: Any, items: int) -> None:
        """As `for_each`, for a step so plain that it can also take an array of all the items."""
        self.for_each(step, first, second, items, 4)

    @abstractmethod
    def group_sums(self, terms: Array, groups: Array, count: int) -> np.ndarray:
        """Add int64 terms by their int64 groups, and return [count] on the host."""

    @abstractmethod
    def group_quantiles(
        self, values: Array, masses: Array, groups: Array, count: int, level: float
    ) -> np.ndarray:
        """Return each group's quantile by its int64 masses, or 0 if it has none, on the host.

        Where a whole range is the quantile, take its middle.
        """

    @abstractmethod
    def softmax(self, margins: Array, probabilities: Array) -> None:
        """Fill ``probabilities`` from ``margins``, both float64 [class, row]."""

    @abstractmethod
    def measure_gradients(self, work: Workspace, loss: Loss, targets: Targets) -> None:
        """Start a tree with an empty root, and set the gradients' ``peaks``."""

    @abstractmethod
    def round_gradients(self, work: Workspace, loss: Loss, targets: Targets) -> None:
        """Set the gradients' ``pairs`` at full precision and their ``totals``."""

    @abstractmethod
    def fill_root(self, work: Workspace) -> None:
        """Coarsen the ``pairs``, set the ``scales``, and give the root its rows and sums."""

    @abstractmethod
    def build_histograms(self, work: Workspace, batch: Batch) -> None:
        """Sum the rows of each job's node, by feature and bin, into the job's slot."""

    @abstractmethod
    def find_splits(self, work: Workspace, batch: Batch) -> None:
        """Record each node's best split, and mark the node if that pays.

        Ties go to the lowest feature, then the lowest bin, then to missing values on the right.
        Categories are cut in the order of their `category_key`. A kernel set may leave histograms
        in any form that it can subtract from at the next level.
        """

    @abstractmethod
    def value_children(self, work: Workspace) -> None:
        """Give the newest level its sums, and it and its parents their values."""

    @abstractmethod
    def count_draws(self, draws: Draws) -> Array:
        """Return int32 [row]: how often each row is drawn."""

    @abstractmethod
    def weigh_nodes(self, work: ImpurityWork) -> None:
        """Put the newest level's rows in fixed point, and give its nodes their values."""

    @abstractmethod
    def search_nodes(self, work: ImpurityWork, criterion: Criterion) -> None:
        """Record the best split of each node in the newest level, and store no histogram.

        If none of a node's sampled features has a split, the first later one that has is taken.
        Ties are settled as in `find_splits`.
        """

    @abstractmethod
    def add_children(self, tree: Trees, growth: Growth) -> None:
        """Add a level: the children of the marked nodes, numbered in order."""

    @abstractmethod
    def partition(self, columns: Columns, tree: Trees, growth: Growth) -> None:
        """Hand the newest level its parents' rows, in any order."""

    @abstractmethod
    def add_trees(self, columns: Columns, trees: Trees, margins: Array, first_output: int) -> None:
        """Add leaf values to float64 ``margins`` [output, row], tree after tree.

        The first value adds to ``first_output``, and each later one to the next output, in a
        cycle. A leaf holds one value, or one for every output, and then ``first_output`` is 0.
        """

    @property
    def workers(self) -> int:
        """How many items of `for_each` run at once."""
        return 1

    def arrange(self, columns: Columns, slots: int) -> Any:
        """Return the ``blocks`` of a `Workspace`, in any form that `build_histograms` takes."""
        return columns.bins if columns.is_sparse else self.interleave(columns)

    def stores_histograms(self, columns: Columns) -> bool:
        """If not, `find_splits` sums as it goes, takes no subtraction, and needs no other step."""
        return True

    def repeatable(self, steps: Callable[[], None]) -> Callable[[], None]:
        """Return a cheaper way to run ``steps`` many times.

        ``steps`` may only call kernels that return nothing, always with the same arguments, and
        other repeatables.
        """
        return steps

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Run independent pieces of whole-array code, which may call `gather_columns`."""
        return [function(item) for item in items]

    def for_one_piece(self) -> "Kernels":
        """Return kernels that one piece of `map` may call freely. They need no closing."""
        return self

    def close(self) -> None:  # noqa: B027
        """Stop any threads."""
