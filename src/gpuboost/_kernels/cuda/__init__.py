"""Kernels for CuPy, written in Python for ``cupyx.jit``.

Every grid is sized from shapes that the host already knows, and finds its real work on the
device. So a tree is a fixed list of launches with no wait in it, which replays as one CUDA graph.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.impurity import Criterion
from gpuboost._formulas.losses import Loss
from gpuboost._formulas.splits import BINS
from gpuboost._kernels.compiled import CompiledKernels, Matrix, pieces
from gpuboost._kernels.contract import Step
from gpuboost._kernels.cuda import (
    binning,
    gradients,
    histograms,
    partition,
    sampling,
    search,
    sparse,
    splits,
    traversal,
    weighing,
)
from gpuboost._kernels.cuda.collectives import WARP
from gpuboost._kernels.cuda.device import Device, Launch
from gpuboost._kernels.cuda.transpile import LEAST_RESIDENT_BLOCKS, transpile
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
)
from gpuboost._kernels.reference import groups

# The search for purer nodes has a thread for each bin.
_THREADS = BINS
_RESIDENT_THREADS = 2048


def _unsigned(array: Array) -> Array:
    return array.view(np.uint64)


def _with_bits(X: Array) -> tuple[Matrix, Matrix]:
    return Matrix.of(X), Matrix.of(X.view(f"i{X.itemsize}"))


class CudaKernels(CompiledKernels[Launch]):
    histogram_bytes = 1 << 30
    chunk_cells = 1 << 24
    binning_cells = 1 << 27

    def __init__(self, device: Device) -> None:
        self._device = device
        self.backend = device.backend

    @property
    def workers(self) -> int:
        return self._device.multiprocessors * _THREADS * LEAST_RESIDENT_BLOCKS

    def _launch_grid(
        self, kernel: Any, blocks: int, threads: int, shared_bytes: int, *arguments: Any
    ) -> None:
        signatures, packed = zip(
            *[self._pack(x, self._device.address) for x in arguments], strict=True
        )
        values = tuple(np.frombuffer(part, f"V{len(part)}") for part in packed)
        source = transpile(kernel, signatures, threads)
        self._submit(Launch(source, blocks, threads, shared_bytes, values, arguments))

    def _launch(self, kernel: Any, items: int, *arguments: Any) -> None:
        """Run a kernel that strides over ``items``, with a thread for each until the GPU fills."""
        resident = self._device.multiprocessors * _RESIDENT_THREADS
        self._launch_grid(
            kernel, pieces(min(max(items, 1), resident), _THREADS), _THREADS, 0, *arguments
        )

    def _run(self, launch: Launch) -> None:
        self._device.run(launch)

    def _replayer(self, launches: list[Launch]) -> Callable[[], None]:
        return self._device.graph(launches)

    def gather_columns(self, X: Array, rows: Array, features: Array) -> Array:
        out = self.backend.empty((len(features), len(rows)), np.float64)
        arguments = (*_with_bits(X), rows, len(rows), features, len(features), out)
        self._launch(binning.gather_columns, out.size, *arguments)
        return out

    def bin_columns(self, X: Array, edges: Edges) -> Columns:
        stride = pieces(len(X), WARP) * WARP
        bins = self.backend.empty(edges.features * stride, np.uint8)
        columns = Columns.dense(bins, edges, stride, len(X))
        blocks = pieces(edges.features, BLOCK_FEATURES)
        self._launch(binning.bin_columns, blocks * len(X), *_with_bits(X), edges, columns, blocks)
        return columns

    def interleave(self, columns: Columns) -> Array:
        size = pieces(columns.features, BLOCK_FEATURES) * columns.rows * binning.ROW_WORDS
        words = self.backend.empty(size, np.uint32)
        self._launch(binning.interleave, size, columns, words, size)
        return words.view(np.uint8)

    def apply(self, formula: Callable[[Array], Array], values: Array) -> Array:
        results = self.backend.xp.empty_like(values)
        self._launch(gradients.apply(formula), values.size, values, values.size, results)
        return results

    def for_each(self, step: Step, first: Any, second: Any, items: int, cost: int) -> None:
        self._launch(gradients.for_each(step), items, first, second, items)

    # CuPy's sorts serve these.
    group_sums = staticmethod(groups.group_sums)
    group_quantiles = staticmethod(groups.group_quantiles)

    def softmax(self, margins: Array, probabilities: Array) -> None:
        self._launch(gradients.softmax, margins.shape[1], margins, *margins.shape, probabilities)

    def measure_gradients(self, work: Workspace, loss: Loss, targets: Targets) -> None:
        self._launch(gradients.start_tree, 1, work.gradients, work.rules, work.tree, work.growth)
        kernel = gradients.measure_gradients(loss.gradient, loss.hessian)
        self._launch(kernel, work.columns.rows, targets, work.gradients)

    def round_gradients(self, work: Workspace, loss: Loss, targets: Targets) -> None:
        kernel = gradients.round_gradients(loss.gradient, loss.hessian)
        totals = _unsigned(work.gradients.totals)
        self._launch(kernel, work.columns.rows, targets, work.gradients, totals)

    def fill_root(self, work: Workspace) -> None:
        sums = (_unsigned(work.gradients.gradient), _unsigned(work.gradients.hessian))
        arguments = (work.gradients, work.rules, work.growth, *sums)
        self._launch(gradients.fill_root, work.columns.rows, *arguments)

    def build_histograms(self, work: Workspace, batch: Batch) -> None:
        work_ends = self.backend.empty(batch.width, np.int64)
        plan = (work.gradients, work.rules, work.growth, batch, work_ends)
        cells = batch.width * work.columns.features * FEATURE_CELLS
        self._launch(histograms.plan_histograms, cells >> batch.subtract, *plan)
        if work.columns.is_sparse:
            self._sum_entries(work, batch)
            return
        feature_blocks = pieces(work.columns.features, BLOCK_FEATURES)
        resident = self._device.multiprocessors * LEAST_RESIDENT_BLOCKS
        useful = pieces(work.columns.rows, histograms.LEAST_SHARE_ROWS) + batch.width
        shares = min(max(resident // feature_blocks, 1), useful)
        self._launch_grid(
            histograms.build_histograms,
            shares * feature_blocks,
            histograms.THREADS,
            histograms.SHARED_BYTES,
            *(work.blocks.view(np.uint32), *plan),
            *(_unsigned(work.gradients.histograms), shares),
        )

    def _sum_entries(self, work: Workspace, batch: Batch) -> None:
        columns, common = work.columns, (work.columns, work.gradients, work.rules)
        slot_of = self._scratch("slots", columns.rows)
        self._launch(sparse.clear_marks, columns.rows, slot_of, columns.rows)
        size = max(columns.rows, batch.width * columns.features)
        self._launch(sparse.mark_rows, size, *common, work.growth, batch, slot_of)
        sums = _unsigned(work.gradients.histograms)
        self._launch(sparse.move_entries, len(columns.bins) + 1, *common, slot_of, sums)

    def find_splits(self, work: Workspace, batch: Batch) -> None:
        arguments = (work.columns, work.gradients, work.rules, work.tree, work.growth, batch)
        self._launch(splits.rate_features, WARP * batch.width * work.columns.features, *arguments)
        self._launch(splits.choose_splits, WARP * batch.width, *arguments)

    def value_children(self, work: Workspace) -> None:
        arguments = (work.gradients, work.rules, work.tree, work.growth)
        self._launch(splits.value_children, len(work.tree.left) // 2, *arguments)

    def count_draws(self, draws: Draws) -> Array:
        counts = self.backend.zeros(draws.rows, np.int32)
        self._launch(sampling.count_draws, draws.size, draws, counts)
        return counts

    def weigh_nodes(self, work: ImpurityWork) -> None:
        arguments = (work.sample, work.limits, work.tree, work.growth, work.columns.rows)
        self._launch(weighing.weigh_nodes, _THREADS * len(work.tree.left), *arguments)

    def search_nodes(self, work: ImpurityWork, criterion: Criterion) -> None:
        common = (work.columns, work.sample, work.limits, work.growth)
        threads = _THREADS * len(work.tree.left)
        rate = search.rate_nodes(criterion.fold, criterion.combine)
        self._launch(
            rate, threads * work.limits.node_features, *common, _unsigned(work.sample.best)
        )
        self._launch(
            search.choose_nodes(criterion.fold, criterion.combine), threads, *common, work.tree
        )

    def add_children(self, tree: Trees, growth: Growth) -> None:
        self._launch(partition.add_children, 1, tree, growth)

    def partition(self, columns: Columns, tree: Trees, growth: Growth) -> None:
        blocks = pieces(columns.rows, partition.TILE_ROWS)
        self._launch_grid(partition.partition, blocks, partition.THREADS, 0, columns, tree, growth)

    def add_trees(self, columns: Columns, trees: Trees, margins: Array, first_output: int) -> None:
        if trees.width > 1:
            self._launch(traversal.add_wide_trees, columns.rows, columns, trees, margins)
            return
        arguments = (columns, trees, margins, len(margins), first_output)
        self._launch(traversal.add_trees, columns.rows, *arguments)
