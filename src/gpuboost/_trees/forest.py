"""A fitted model as flat host arrays, and prediction from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gpuboost._backend import Array, Backend, backend_of, is_sparse
from gpuboost._data.binning import Prebinned, bin_matrix
from gpuboost._data.edges import level_edges
from gpuboost._data.features import row_chunks
from gpuboost._data.limits import MAX_NODES, require_at_most
from gpuboost._data.schema import Column
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import BINS, BY_CATEGORY, LAST_BIN
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.records import Columns, Edges, Trees, upload


class GrownTree(NamedTuple):
    """One tree as it leaves the grower, with fields as in `Trees` and `Growth`."""

    feature: np.ndarray
    last_left_bin: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    value: np.ndarray  # [node, width]
    gain: np.ndarray
    cover: np.ndarray
    sets: np.ndarray  # [node, SET_BYTES], or [node, 0] if no feature is categorical


class _Run(NamedTuple):
    """Consecutive trees over bins whose edges are just their thresholds, which are often few."""

    first_tree: int
    edges: Edges
    trees: Trees


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees laid end to end, each with its nodes in breadth-first order.

    A row goes left if its value is at most the threshold, and a missing value goes left if
    ``missing_left`` is 1. Where ``value`` has one dimension, tree ``t`` adds to output
    ``t % len(intercept)``. Where it has two, every tree adds to every output.
    """

    intercept: np.ndarray  # float64 [output]
    roots: np.ndarray  # int32 [tree + 1]: each tree's first node, and the end of the last tree
    feature: np.ndarray  # int32 [node]
    threshold: np.ndarray  # float64 [node]; infinite at a leaf, and NaN at a split by a set
    missing_left: np.ndarray  # int32 [node]
    left: np.ndarray  # int32 [node]: counted from the root, and 0 at a leaf; right is left + 1
    value: np.ndarray  # float64 [node] or [node, output]: what the node adds if it is a leaf
    gain: np.ndarray  # float64 [node]
    cover: np.ndarray  # float64 [node]: the sum of its rows' hessians or weights
    sets: np.ndarray  # uint8 [node, SET_BYTES or 0]: a bit, lowest first, for each code sent right

    @classmethod
    def of(
        cls, kernels: Kernels, intercept: np.ndarray, trees: Sequence[GrownTree], edges: np.ndarray
    ) -> "Forest":
        roots = np.cumsum([0, *(len(tree.left) for tree in trees)])
        require_at_most(MAX_NODES, int(roots[-1]), "The model", "nodes")
        each = _mapper(kernels, int(roots[-1]))
        by_field = [*zip(*trees, strict=True)]
        by_field[1] = tuple(each(partial(_thresholds, edges=edges), trees))
        joined = each(np.concatenate, by_field)
        feature, threshold, missing_left, left, value, *rest = joined
        value = value[:, 0] if value.shape[1] == 1 else value
        return cls(
            intercept, roots.astype(np.int32), feature, threshold, missing_left, left, value, *rest
        )

    def __len__(self) -> int:
        return len(self.roots) - 1

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A forest pickled by 0.1 has no sets."""
        self.__dict__.update({"sets": np.zeros((len(state["left"]), 0), np.uint8), **state})

    def prepare(self, kernels: Kernels | None = None) -> None:
        """Do now what would otherwise slow the first prediction."""
        if "runs" not in self.__dict__:
            self.__dict__["runs"] = self._find_runs(kernels)

    def levels_sent_right(self, node: int, column: Column) -> np.ndarray:
        """Return a flag for each level of the categorical column on which a node splits."""
        if column.scores is not None:
            return column.scores.astype(np.float64) > self.threshold[node]
        return np.unpackbits(self.sets[node], count=len(column.levels), bitorder="little") == 1

    def part(self, first: int, stop: int) -> "Forest":
        """Return a view of these trees."""
        roots = self.roots[first : stop + 1]
        nodes = (field[roots[0] : roots[-1]] for field in self._node_fields)
        return Forest(self.intercept, roots - roots[0], *nodes)

    def joined(self, later: "Forest") -> "Forest":
        require_at_most(MAX_NODES, len(self.left) + len(later.left), "The model", "nodes")
        roots = np.concatenate([self.roots[:-1], later.roots + self.roots[-1]])
        pairs = zip(self._node_fields, later._node_fields, strict=True)
        return Forest(self.intercept, roots, *map(np.concatenate, pairs))

    def with_values(self, value: np.ndarray, outputs: int) -> "Forest":
        """Return the same trees with other values, added to zeros."""
        other = replace(self, intercept=np.zeros(outputs), value=value)
        other.__dict__["runs"] = self.runs
        return other

    def per_node(self, per_tree: np.ndarray) -> np.ndarray:
        return np.repeat(per_tree, np.diff(self.roots), axis=0)

    def margins(self, kernels: Kernels, X: Array, base_margin: Array | None = None) -> Array:
        """Return float64 [output, row] on the kernels' backend, for ``X`` on any backend."""
        backend, outputs = kernels.backend, len(self.intercept)
        runs = self.uploaded(backend)
        chunks, stop = [], 0
        for rows in self.chunks(kernels, X):
            start, stop = stop, stop + rows.shape[0]
            base = None if base_margin is None else base_margin[:, start:stop]
            margins = first_margins(backend, self.intercept, rows.shape[0], base)
            for first_tree, edges, trees in runs:
                first_output = first_tree * trees.width % outputs
                kernels.add_trees(bin_matrix(kernels, rows, edges), trees, margins, first_output)
            chunks.append(margins)
        return chunks[0] if len(chunks) == 1 else backend.xp.concat(chunks, axis=1)

    def leaves(self, kernels: Kernels, X: Array) -> Array:
        """Return int64 [tree, row]: each row's leaf, counted from its tree's root."""
        numbers = np.arange(len(self.left), dtype=np.float64) - self.per_node(self.roots[:-1])
        return to_integer(self.with_values(numbers, len(self)).margins(kernels, X))

    def each_tree(self, kernels: Kernels, X: Array) -> Iterator[Array]:
        """Yield what each tree adds, as [width, row]. The rows are binned once for many trees."""
        backend = kernels.backend
        for run in self.runs:
            edges, trees = self._upload(backend, run)
            chunks = [bin_matrix(kernels, rows, edges) for rows in self.chunks(kernels, X)]
            for tree in range(trees.total):
                one = trees._replace(roots=trees.roots[tree : tree + 2], total=1)
                yield backend.xp.concat(
                    [leaf_values(kernels, one, chunk) for chunk in chunks], axis=1
                )

    def uploaded(self, backend: Backend) -> list[tuple[int, Edges, Trees]]:
        """Return each run's first tree, its edges on the host, and its trees on the backend."""
        return [(run.first_tree, *self._upload(backend, run)) for run in self.runs]

    def levels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the splits of all trees at each depth, and their left children."""
        nodes = roots = self.roots[:-1]
        while (is_split := self.left[nodes] != 0).any():
            nodes, roots = nodes[is_split], roots[is_split]
            lefts = roots + self.left[nodes]
            yield nodes, lefts
            nodes, roots = np.concatenate([lefts, lefts + 1]), np.tile(roots, 2)

    @cached_property
    def expected_sums(self) -> tuple[np.ndarray, int]:
        """What the trees add to each output if rows follow the covers, and their depth."""
        reach, depth, outputs = np.ones(len(self.left)), 0, len(self.intercept)
        for splits, lefts in self.levels():
            both, depth = self.cover[lefts] + self.cover[lefts + 1], depth + 1
            for children in (lefts, lefts + 1):
                reach[children] = reach[splits] * (self.cover[children] / both)
        terms = self.value.reshape(len(reach), -1) * (reach * (self.left == 0))[:, None]
        by_tree = np.add.reduceat(terms, self.roots[:-1])
        return by_tree.reshape(-1, outputs).sum(axis=0), depth

    @property
    def _node_fields(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)[2:]]

    def chunks(self, kernels: Kernels, X: Array) -> Iterator[Array]:
        if isinstance(X, Prebinned):
            yield X
            return
        # Only the features in use are binned, but all of them are moved.
        is_here = backend_of(X).name == kernels.backend.name
        width = max(run.edges.features for run in self.runs) if is_here else X.shape[1]
        for _, rows in row_chunks(
            X, X.shape[0] if is_sparse(X) else kernels.binning_cells // width
        ):
            yield kernels.backend.asarray(rows)

    def _upload(self, backend: Backend, run: _Run) -> tuple[Edges, Trees]:
        first = self.roots[run.first_tree]
        value = self.value[first : first + len(run.trees.left)].ravel()
        trees = run.trees._replace(value=value, width=self.value.size // len(self.value))
        return run.edges, upload(backend, trees)

    @cached_property
    def runs(self) -> list[_Run]:
        return self._find_runs(None)

    def _find_runs(self, kernels: Kernels | None) -> list[_Run]:
        """One run serves the trees of one fit. Those of several may have too many thresholds."""
        binned = _bin_thresholds(self, kernels)
        if binned is not None:
            return [_Run(0, *binned)]
        if len(self) == 1:
            raise ValueError(f"A tree has more than {LAST_BIN} thresholds on one feature.")
        half = len(self) // 2
        later = [
            run._replace(first_tree=run.first_tree + half)
            for run in self.part(half, len(self)).runs
        ]
        return self.part(0, half).runs + later


def _mapper(kernels: Kernels | None, nodes: int) -> Any:
    """Only a large forest repays starting threads."""
    return kernels.map if kernels is not None and nodes > kernels.chunk_cells else map


def _thresholds(tree: GrownTree, edges: np.ndarray) -> np.ndarray:
    # The last edge is infinite.
    thresholds = edges[tree.feature, tree.last_left_bin + (tree.left == 0) * (BINS - 1)]
    thresholds[tree.last_left_bin == BY_CATEGORY] = np.nan
    return thresholds


def _bin_thresholds(forest: Forest, kernels: Kernels | None) -> tuple[Edges, Trees] | None:
    """Return None if a feature has more thresholds than there are bins."""
    # A forest of leaves still bins one feature.
    splits = np.flatnonzero(forest.left != 0) if forest.left.any() else np.zeros(1, np.int64)
    features = forest.feature[splits]
    counts = np.bincount(features)
    sources = np.flatnonzero(counts)
    # NumPy sorts short integers by radix.
    splits = splits[np.argsort(features.astype(np.min_scalar_type(len(counts))), kind="stable")]
    edges = np.full((len(sources), BINS), np.inf)
    feature, bins = np.zeros((2, len(forest.left)), np.int32)
    by_feature = np.split(splits, np.cumsum(counts[sources])[:-1])

    def bin_feature(place: int) -> bool:
        nodes = by_feature[place]
        feature[nodes] = place
        if np.isnan(forest.threshold[nodes[0]]):
            edges[place], bins[nodes] = level_edges(LAST_BIN), BY_CATEGORY
            return True
        thresholds, ranks = np.unique(forest.threshold[nodes], return_inverse=True)
        finite = thresholds[thresholds < np.inf]
        edges[place, : min(len(finite), LAST_BIN)] = finite[:LAST_BIN]
        bins[nodes] = np.where(ranks < len(finite), ranks, LAST_BIN)
        return len(finite) <= LAST_BIN

    if not all(_mapper(kernels, len(splits))(bin_feature, range(len(sources)))):
        return None
    trees = Trees(forest.roots, feature, bins, forest.missing_left, forest.left, None, len(forest))
    return Edges.of(edges, sources), trees._replace(sets=forest.sets.ravel())


def leaf_values(kernels: Kernels, tree: Trees, columns: Columns) -> Array:
    """Return [width, row] for one tree."""
    values = kernels.backend.zeros((tree.width, columns.rows), kernels.backend.xp.float64)
    kernels.add_trees(columns, tree, values, 0)
    return values


def first_margins(
    backend: Backend, intercept: np.ndarray, rows: int, base_margin: Array | None = None
) -> Array:
    """A ``base_margin`` [output, row], on any backend, takes the place of the intercept."""
    margins = backend.empty((len(intercept), rows), backend.xp.float64)
    margins[...] = backend.asarray(intercept[:, None] if base_margin is None else base_margin)
    return margins
