"""The exact search for one split, among all midpoints between distinct values."""

import numpy as np

from gpuboost._backend import Array, to_host
from gpuboost._data.edges import midpoints
from gpuboost._formulas.impurity import CLOSE_FACTOR, Criterion, real_decrease
from gpuboost._kernels.contract import Kernels
from gpuboost._kernels.reference.search import Cut, NodeRows, best_cut
from gpuboost._kernels.reference.weighing import Weighed, weigh
from gpuboost._trees.forest import Forest


def exact_stump(
    kernels: Kernels, X: Array, target: Array, weight: Array, classes: int, criterion: Criterion
) -> Forest:
    """Return a tree of three nodes, or of one if the targets are equal or no split exists."""
    backend = kernels.backend
    all_rows = backend.arange(X.shape[0])
    root = weigh(target, weight, classes)
    rows = NodeRows(root.masses, root.amounts, classes)

    def column(feature: int) -> Array:
        return kernels.gather_columns(X, all_rows, backend.asarray(np.array([feature])))[0, :]

    features = range(0 if root.is_pure else X.shape[1])
    found = kernels.map(lambda feature: best_cut(column(feature), rows, criterion), features)
    cuts = {feature: cut for feature, cut in enumerate(found) if cut is not None}
    if not cuts:
        return _forest([root], 0, None)
    cutoff = max(cut.gain for cut in cuts.values()) * CLOSE_FACTOR
    feature = min(feature for feature, cut in cuts.items() if cut.gain >= cutoff)
    values, cut = column(feature), cuts[feature]
    goes_left = (values <= cut.last_left) | (backend.xp.isnan(values) & cut.missing_left)
    children = [weigh(target[side], weight[side], classes) for side in (goes_left, ~goes_left)]
    return _forest([root, *children], feature, cut)


def _forest(nodes: list[Weighed], feature: int, cut: Cut | None) -> Forest:
    splits, gain = np.zeros((3, len(nodes)), np.int32), np.zeros(len(nodes))
    threshold = np.full(len(nodes), np.inf)
    if cut is not None:
        splits[:, 0] = feature, cut.missing_left, 1
        gain[0] = real_decrease(cut.gain, nodes[0].mass_scale, nodes[0].target_scale)
        if cut.first_right is not None:
            threshold[0] = midpoints(np.array(cut.last_left), np.array(cut.first_right))
    value = np.stack([to_host(node.value) for node in nodes])
    return Forest(
        intercept=np.zeros(value.shape[1]),
        roots=np.array([0, len(nodes)], np.int32),
        feature=splits[0],
        threshold=threshold,
        missing_left=splits[1],
        left=splits[2],
        value=value[:, 0] if value.shape[1] == 1 else value,
        gain=gain,
        cover=np.array([node.mass / node.mass_scale for node in nodes]),
    )
