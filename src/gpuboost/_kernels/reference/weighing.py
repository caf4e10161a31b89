"""Put each node's rows in fixed point, and find its value."""

from typing import NamedTuple

from gpuboost._backend import Array, backend_of
from gpuboost._formulas import impurity
from gpuboost._formulas.primitives import to_integer
from gpuboost._kernels.impurity_nodes import record_node
from gpuboost._kernels.records import ImpurityWork
from gpuboost._kernels.reference.partition import level_nodes, rows_of


class Weighed(NamedTuple):
    """The rows of one node, as in `Sample`."""

    masses: Array
    amounts: Array
    mass: int
    mass_scale: float
    target_scale: float
    value: Array  # float64 [1] or [class]
    is_pure: bool


def weigh(target: Array, weight: Array, classes: int) -> Weighed:
    backend = backend_of(target)
    xp = backend.xp
    lowest, highest = xp.min(target), xp.max(target)
    mass_scale = float(impurity.mass_scale(float(xp.max(weight)), target.shape[0]))
    masses = impurity.mass_of(weight, mass_scale)
    mass = xp.sum(masses)
    if classes:
        scale, amounts = 1.0, to_integer(target)
        totals = xp.stack([xp.sum(xp.where(amounts == k, masses, 0)) for k in range(classes)])
        value = impurity.share_of(totals, mass)
    else:
        scale = float(impurity.target_scale(lowest, highest))
        amounts = impurity.amount_of(target, masses, lowest, scale)
        value = impurity.mean_of(xp.sum(amounts, keepdims=True), mass, lowest, scale)
    return Weighed(masses, amounts, int(mass), mass_scale, scale, value, bool(lowest == highest))


def weigh_nodes(work: ImpurityWork) -> None:
    sample, growth, width = work.sample, work.growth, work.tree.width
    xp = backend_of(sample.target).xp
    for node in level_nodes(growth, 0):
        rows = rows_of(growth, int(growth.depth[0]), node)
        own = weigh(xp.take(sample.target, rows), xp.take(sample.weight, rows), work.limits.classes)
        places = slice(int(growth.start[node]), int(growth.stop[node]))
        sample.masses[places], sample.amounts[places] = own.masses, own.amounts
        work.tree.value[node * width : (node + 1) * width] = own.value
        scales, channels = (own.mass_scale, own.target_scale), 0 if own.is_pure else width
        record_node(sample, work.limits, growth, node, own.mass, *scales, channels)
