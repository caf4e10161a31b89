"""Kernels for NumPy, compiled by numba."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import HOST, Array
from gpuboost._formulas.impurity import Criterion
from gpuboost._formulas.losses import Loss
from gpuboost._formulas.splits import BINS
from gpuboost._kernels.compiled import CompiledKernels, Matrix, pieces
from gpuboost._kernels.contract import Item, Result, Step
from gpuboost._kernels.cpu import (
    binning,
    bundles,
    gradients,
    groups,
    histograms,
    partition,
    sampling,
    search,
    sparse,
    splits,
    traversal,
    weighing,
)
from gpuboost._kernels.cpu.compiler import compile_kernel
from gpuboost._kernels.cpu.intrinsics import CACHE_LINE
from gpuboost._kernels.cpu.team import Team, thread_count
from gpuboost._kernels.records import (
    BLOCK_FEATURES,
    FEATURE_CELLS,
    Batch,
    Columns,
    Draws,
    Edges,
    Growth,
    ImpurityWork,
    Targets,
    Trees,
    Workspace,
    padded_rows,
)

# The least work, in cells read, that repays handing a task to another thread.
_TASK_CELLS = 1 << 14
# Starting the threads takes much longer.
_TEAM_CELLS = 1 << 21
# Bundling pays if a third of the features are few-valued, and at least this many.
_LEAST_BUNDLED = 12
_BUNDLED_NODES = 32


class _Launch(NamedTuple):
    step: tuple[int, int, int]  # a row of a `Team` program
    memory: Any  # keeps alive what the step points to


def _address(array: np.ndarray) -> int:
    return array.ctypes.data


def _aligned_bytes(size: int, allocate: Callable[..., np.ndarray]) -> np.ndarray:
    """Kernels may read a little past the end."""
    memory = allocate(size + 2 * CACHE_LINE, np.uint8)
    return memory[-_address(memory) % CACHE_LINE :][:size]


def _round_down(edges: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A value of ``dtype`` exceeds an edge just when it exceeds that edge rounded down."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = edges.astype(dtype)
        return np.nextafter(rounded, -np.inf, out=rounded, where=rounded > edges)


class CpuKernels(CompiledKernels[_Launch]):
    backend = HOST
    lanes = 128

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._team = Team()
        self._tables: sparse.Tables | None = None
        self._rounded_edges: tuple[Any, Any] = (None, None)

    @cached_property
    def _threads(self) -> int:
        return thread_count(self._n_jobs)

    @property
    def workers(self) -> int:
        return self._threads

    @cached_property
    def _spares(self) -> histograms.Spares:
        cells = np.empty(self._threads * histograms.BLOCK_CELLS, np.int64)
        return histograms.Spares(cells, *np.zeros((2, self._threads), np.int64))

    def _launch(self, kernel: Any, cells: int, *arguments: Any) -> None:
        """Run a kernel that reads about ``cells`` values on as many threads as that repays."""
        is_paid_for = self._recording is not None or self._team.has_started
        alone = cells < (_TASK_CELLS if is_paid_for else _TEAM_CELLS)
        tasks = 1 if alone else min(cells // _TASK_CELLS, self._threads)
        signature, packed = self._pack(arguments, _address)
        memory = np.frombuffer(packed, np.int64)
        step = (compile_kernel(kernel, signature).address, _address(memory), tasks)
        self._submit(_Launch(step, (memory, arguments)))

    def _run(self, launch: _Launch) -> None:
        self._replayer([launch])()

    def _replayer(self, launches: list[_Launch]) -> Callable[[], None]:
        program = np.array([launch.step for launch in launches], np.int64)
        return partial(
            self._team.run, program, max(launch.step[2] for launch in launches), launches
        )

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        if len(items) == 1 or self._threads == 1:
            return super().map(function, items)
        with ThreadPoolExecutor(self._threads, "gpuboost") as pool:
            return list(pool.map(function, items))

    def for_one_piece(self) -> "CpuKernels":
        return CpuKernels(1)

    def close(self) -> None:
        self._team.close()

    def gather_columns(self, X: Array, rows: Array, features: Array) -> Array:
        out = np.empty((len(features), len(rows)))
        # One task, because `map` supplies the threads.
        arguments = (Matrix.of(X), rows, len(rows), features, len(features), out)
        self._launch(binning.gather_columns, 0, *arguments)
        return out

    def bin_columns(self, X: Array, edges: Edges) -> Columns:
        stride = padded_rows(len(X))
        bins = _aligned_bytes(edges.features * stride, np.empty)
        columns = Columns.dense(bins, edges, stride, len(X))
        # The kernel compares in one dtype, so convert whichever side is smaller.
        if len(X) < BINS:
            X = X.astype(np.float64, copy=False)
        else:
            given, rounded = self._rounded_edges
            if given is not edges.values or rounded.dtype != X.dtype:
                # The chunks of a prediction come with the same edges.
                self._rounded_edges = edges.values, (rounded := _round_down(edges.values, X.dtype))
            edges = edges._replace(values=rounded)
        self._launch(binning.bin_columns, 4 * len(X) * edges.features, Matrix.of(X), edges, columns)
        return columns

    def interleave(self, columns: Columns) -> Array:
        size = pieces(columns.features, BLOCK_FEATURES) * columns.rows * BLOCK_FEATURES
        blocks = _aligned_bytes(size, np.zeros)
        self._launch(binning.interleave, size, columns, blocks)
        return blocks

    def apply(self, formula: Callable[[Array], Array], values: Array) -> Array:
        results = np.empty_like(values)
        self._launch(gradients.apply(formula), 4 * values.size, values, values.size, results)
        return results

    def for_each(self, step: Step, first: Any, second: Any, items: int, cost: int) -> None:
        cells = items * cost if items > 1 else 0
        self._launch(gradients.for_each(step), cells, first, second, items)

    def group_sums(self, terms: Array, numbers: Array, count: int) -> np.ndarray:
        sums = np.zeros(count, np.int64)
        np.add.at(sums, numbers, terms)
        return sums

    def group_quantiles(
        self, values: Array, masses: Array, numbers: Array, count: int, level: float
    ) -> np.ndarray:
        rows, out = groups.Rows(values, masses, numbers, len(values)), np.zeros(count)
        cursors, starts = (np.zeros(size, np.int64) for size in (self._threads * count, count + 1))
        dealt = groups.Dealt(np.empty_like(values), np.empty_like(masses), cursors, starts, count)
        # Counting and dealing get the same size, because each task has cursors of its own.
        self._launch(groups.count_rows, 4 * rows.rows, rows, dealt)
        self._launch(groups.place_groups, 0, dealt, self._threads)
        self._launch(groups.deal_rows, 4 * rows.rows, rows, dealt)
        self._launch(groups.select, 4 * rows.rows, dealt, level, out)
        return out

    def softmax(self, margins: Array, probabilities: Array) -> None:
        self._launch(gradients.softmax, 4 * margins.size, margins, *margins.shape, probabilities)

    def measure_gradients(self, work: Workspace, loss: Loss, targets: Targets) -> None:
        self._launch(gradients.start_tree, 0, work.gradients, work.rules, work.tree, work.growth)
        kernel = gradients.measure_gradients(loss.gradient, loss.hessian)
        self._launch(kernel, 4 * work.columns.rows, targets, work.gradients)

    def round_gradients(self, work: Workspace, loss: Loss, targets: Targets) -> None:
        kernel = gradients.round_gradients(loss.gradient, loss.hessian)
        self._launch(kernel, 4 * work.columns.rows, targets, work.gradients)

    def fill_root(self, work: Workspace) -> None:
        cells = 4 * work.columns.rows
        self._launch(gradients.fill_root, cells, work.gradients, work.rules, work.growth)

    def arrange(self, columns: Columns, slots: int) -> Any:
        features = columns.features
        few = int(np.count_nonzero(columns.bin_counts <= bundles.FEW_BINS))
        # With fewer rows, taking the bundles' histograms apart costs more than they save.
        has_rows = columns.rows >= min(slots, _BUNDLED_NODES) * BINS
        if columns.is_sparse or not has_rows or few < max(_LEAST_BUNDLED, features // 3):
            return super().arrange(columns, slots)
        counts, leader = np.zeros((2, features), np.int32)
        codes, bin_of = (np.zeros(features * size, np.uint8) for size in (columns.stride, BINS))
        coding = bundles.Coding(codes, counts, leader, bin_of)
        self._launch(bundles.find_bundles, 4 * few * columns.rows, columns, coding)
        lanes, tables = bundles.lanes_of(columns, coding)
        sums = np.empty(slots * lanes.features * FEATURE_CELLS, np.int64)
        return bundles.Bundled(
            self.interleave(lanes), lanes.bin_counts, lanes.features, sums, *tables
        )

    def build_histograms(self, work: Workspace, batch: Batch) -> None:
        data, bundled = (
            (work.blocks, work.columns.bin_counts, work.gradients, work.rules),
            work.blocks,
        )
        if isinstance(bundled, bundles.Bundled):
            into_lanes = work.gradients._replace(histograms=bundled.histograms)
            data = (
                bundled.blocks,
                bundled.bin_counts,
                into_lanes,
                work.rules._replace(features=bundled.lanes),
            )
        # Both launches get the same size, because each task of the first has a spare.
        cells = work.columns.features * (work.columns.rows // 2 + batch.width * FEATURE_CELLS)
        self._launch(histograms.build_histograms, cells, *data, work.growth, batch, self._spares)
        self._launch(histograms.add_spares, cells, self._spares, data[2].histograms)
        if isinstance(bundled, bundles.Bundled):
            rest = (work.rules, work.growth, batch, work.gradients.histograms)
            self._launch(bundles.unbundle, cells, bundled, work.columns.bin_counts, *rest)

    def find_splits(self, work: Workspace, batch: Batch) -> None:
        if work.columns.is_sparse:
            self._search_entries(work, batch)
            return
        cells = 2 * batch.width * FEATURE_CELLS
        common = (work.columns, work.gradients, work.rules)
        self._launch(splits.rate_features, cells * work.rules.features, *common, work.growth, batch)
        self._launch(splits.choose_splits, cells, *common, work.tree, work.growth, batch)

    def stores_histograms(self, columns: Columns) -> bool:
        return not columns.is_sparse

    def _search_entries(self, work: Workspace, batch: Batch) -> None:
        columns, common = work.columns, (work.columns, work.gradients, work.rules)
        place_of = self._scratch("places", columns.rows)
        if self._tables is None or self._tables.width < batch.width:
            self._tables = sparse.Tables.of(self._threads, 2 * batch.width)
        spare, rest = self._tables.width, (work.growth, batch, place_of)
        self._launch(sparse.place_rows, 0, columns.rows, *rest, spare)
        self._launch(sparse.rate_features, 8 * len(columns.bins), *common, *rest, self._tables)
        self._launch(
            sparse.choose_splits, batch.width * columns.features, *common, work.tree, *rest
        )

    def value_children(self, work: Workspace) -> None:
        self._launch(splits.value_children, 0, work.gradients, work.rules, work.tree, work.growth)

    def count_draws(self, draws: Draws) -> Array:
        counts = np.zeros(draws.rows, np.int32)
        self._launch(sampling.count_draws, 0, draws, counts)
        return counts

    def weigh_nodes(self, work: ImpurityWork) -> None:
        rows = work.columns.rows
        totals = np.empty(self._threads * weighing.scratch_cells(work.limits), np.int64)
        arguments = (work.sample, work.limits, work.tree, work.growth, rows, totals)
        self._launch(weighing.weigh_nodes, 4 * rows, *arguments)

    def search_nodes(self, work: ImpurityWork, criterion: Criterion) -> None:
        cells = np.zeros(self._threads * search.scratch_cells(work.limits), np.int64)
        kernel = search.search_nodes(criterion.fold, criterion.combine)
        arguments = (work.columns, work.blocks, work.sample, work.limits, work.tree, work.growth)
        size = 2 * work.columns.rows * work.limits.node_features
        place_of = np.zeros(work.columns.rows * work.columns.is_sparse, np.int32)
        if work.columns.is_sparse:
            self._launch(search.locate_rows, 0, work.columns.rows, work.growth, place_of)
        for is_choosing in (False, True):
            self._launch(kernel, size, *arguments, cells, place_of, is_choosing)

    def add_children(self, tree: Trees, growth: Growth) -> None:
        self._launch(partition.add_children, 0, tree, growth)

    def partition(self, columns: Columns, tree: Trees, growth: Growth) -> None:
        self._launch(partition.partition, 4 * columns.rows, columns, tree, growth)

    def add_trees(self, columns: Columns, trees: Trees, margins: Array, first_output: int) -> None:
        cells = 4 * columns.rows * trees.total
        self._launch(
            traversal.add_trees, cells, columns, trees, margins, len(margins), first_output
        )
