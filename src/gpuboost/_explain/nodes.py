"""A forest's nodes in the user's terms, as the columns of a table or as text."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from gpuboost._data.schema import Schema
from gpuboost._data.values import CLOCK, DATE, DURATION, INSTANT
from gpuboost._trees.forest import Forest

_LISTED_LEVELS = 8
_EPOCH = datetime(1970, 1, 1)
# Python's dates reach this many seconds to both sides of 1970.
_FARTHEST_SECONDS = 6e10


class Nodes(NamedTuple):
    forest: Forest
    schema: Schema
    classes: np.ndarray | None

    def table(self) -> dict[str, Any]:
        """Return columns with a row for each node. Those of a split are None at a leaf."""
        forest, names = self.forest, np.array(self.schema.labels, object)
        is_split, tree = forest.left != 0, forest.per_node(np.arange(len(forest)))
        depth = np.zeros(len(tree), np.int64)
        for splits, lefts in forest.levels():
            depth[lefts] = depth[lefts + 1] = depth[splits] + 1
        levels = np.full(len(tree), None)
        coded = [place for place, column in self.schema.columns.items() if column.levels]
        is_coded = is_split & np.isin(forest.feature, coded)
        for node in np.flatnonzero(is_coded).tolist():
            levels[node] = self.left_levels(node)
        values = {"output": tree % len(forest.intercept), "value": forest.value}
        if forest.value.ndim == 2 and self.classes is not None:
            values = {
                f"value_{label}": forest.value[:, at] for at, label in enumerate(self.classes)
            }
        return {
            "tree": tree,
            "node": np.arange(len(tree)) - forest.roots[tree],
            "depth": depth,
            "feature": np.where(is_split, names[forest.feature], np.array(None)),
            "threshold": np.where(is_split & ~is_coded, forest.threshold, np.nan),
            "left_categories": levels,
            "missing_left": is_split & (forest.missing_left == 1),
            "left": np.where(is_split, forest.left, -1),
            "right": np.where(is_split, forest.left + 1, -1),
            "gain": forest.gain,
            "cover": forest.cover,
            **values,
        }

    def walk(self, tree: int, max_depth: int | None) -> Iterator[tuple[int, int, bool]]:
        """Yield a tree's nodes depth first, each with its depth and whether its children follow."""
        if not -len(self.forest) <= tree < len(self.forest):
            raise ValueError(f"There is no tree {tree} among the {len(self.forest)} of the model.")
        root = int(self.forest.roots[:-1][tree])
        waiting = [(root, 0)]
        while waiting:
            node, depth = waiting.pop()
            left = self.forest.left.item(node)
            is_opened = left != 0 and (max_depth is None or depth < max_depth)
            yield node, depth, is_opened
            if is_opened:
                waiting += [(root + left + 1, depth + 1), (root + left, depth + 1)]

    def text(self, tree: int, max_depth: int | None) -> str:
        lines, root = [], self.forest.roots[:-1][tree : tree + 1 or None].sum()
        for node, depth, is_opened in self.walk(tree, max_depth):
            answer = "" if depth == 0 else "yes: " if (node - root) % 2 else "no: "
            facts = f"cover {self.forest.cover[node]:.4g}"
            if self.forest.left[node]:
                facts = f"gain {self.forest.gain[node]:.4g}, {facts}"
            lines.append(f"{'  ' * depth}{answer}{self.label(node, is_opened)}  [{facts}]")
        return "\n".join(lines)

    def label(self, node: int, is_opened: bool) -> str:
        if is_opened:
            return self._question(node)
        return "..." if self.forest.left[node] else self._answer(node)

    def _answer(self, node: int) -> str:
        value = self.forest.value[node]
        if value.ndim == 0 or self.classes is None:
            return f"{value:.4g}"
        return f"{_shown(self.classes[value.argmax()])} ({value.max():.0%})"

    def _question(self, node: int) -> str:
        """Return the condition under which a row goes left."""
        place, threshold = self.forest.feature.item(node), self.forest.threshold.item(node)
        name, column = _shown(self.schema.labels[place]), self.schema.columns.get(place)
        if column is not None and column.levels:
            left = self.left_levels(node)
            more = f", and {len(left) - _LISTED_LEVELS} more" if len(left) > _LISTED_LEVELS else ""
            test = f"{name} in {{{', '.join(map(_shown, left[:_LISTED_LEVELS]))}{more}}}"
        elif threshold == np.inf:
            test = f"{name} is present"
        else:
            test = f"{name} <= {_bound(threshold, None if column is None else column.kind)}"
        return f"{test} or missing?" if self.forest.missing_left[node] else f"{test}?"

    def left_levels(self, node: int) -> list[Any]:
        column = self.schema.columns[self.forest.feature.item(node)]
        return list(compress(column.levels, ~self.forest.levels_sent_right(node, column)))


def _shown(value: Any) -> str:
    """Keep a name on its line, and keep control codes from a terminal."""
    return str(value) if str(value).isprintable() else repr(str(value))


def _bound(threshold: float, kind: str | None) -> str:
    if kind in (DATE, INSTANT) and abs(threshold) < _FARTHEST_SECONDS:
        return f"{_EPOCH + timedelta(seconds=threshold)}{' UTC' if kind == INSTANT else ''}"
    if kind in (DURATION, CLOCK) and abs(threshold) < _FARTHEST_SECONDS:
        return str(timedelta(seconds=threshold))
    # Large values, such as 20240101.5, need all their digits.
    return f"{threshold:.6g}" if abs(threshold) < 1e3 else f"{threshold:.15g}"
