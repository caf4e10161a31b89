"""Sum gradient pairs by node, feature and bin."""

from gpuboost._backend import Array, backend_of
from gpuboost._formulas.fixed_point import gradient_of, hessian_of
from gpuboost._formulas.splits import BINS
from gpuboost._kernels.newton_nodes import first_cell, job_count, job_node, job_slot
from gpuboost._kernels.records import FEATURE_CELLS, Batch, Workspace
from gpuboost._kernels.reference.groups import sums_by_key
from gpuboost._kernels.reference.partition import rows_of


def histogram_at(work: Workspace, slot: int, of_rows: bool = False) -> Array:
    """Return a slot's cells as a flat view."""
    first, stop = first_cell(work.rules, int(slot), 0), first_cell(work.rules, int(slot) + 1, 0)
    return (work.gradients.row_counts if of_rows else work.gradients.histograms)[first:stop]


def build_histograms(work: Workspace, batch: Batch) -> None:
    for job in range(int(job_count(work.growth, batch))):
        rows = rows_of(work.growth, batch.depth, int(job_node(work.growth, batch, job)))
        histogram_at(work, job_slot(work.growth, batch, job))[...] = _sum_rows(work, rows)


def _sum_rows(work: Workspace, rows: Array) -> Array:
    backend = backend_of(rows)
    xp, features = backend.xp, work.columns.features
    bins = xp.astype(xp.take(work.columns.matrix(), rows, axis=1), xp.int64)
    keys = xp.reshape(bins + backend.arange(features)[:, None] * BINS, (-1,))
    pairs = xp.tile(xp.take(work.gradients.pairs, rows), (features,))
    channels = sums_by_key(keys, features * BINS, (gradient_of(pairs), hessian_of(pairs)))
    cells = backend.zeros((features, FEATURE_CELLS), xp.int64)
    cells[:, : 2 * BINS] = xp.reshape(xp.stack(channels, axis=1), (features, -1))
    return xp.reshape(cells, (-1,))
