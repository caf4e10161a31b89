"""Sum gradient pairs by node, feature and bin, from the entries of sparse columns."""

import numpy as np
from cupyx import jit

from gpuboost._backend import Array
from gpuboost._formulas.fixed_point import gradient_of, hessian_of
from gpuboost._kernels.cuda.collectives import grid_thread, grid_threads, quotient
from gpuboost._kernels.newton_nodes import first_cell, job_count, job_node, job_slot
from gpuboost._kernels.nodes import row_count
from gpuboost._kernels.records import GRADIENT, HESSIAN, Batch, Columns, Gradients, Growth, Rules
from gpuboost._kernels.routing import first_above


def clear_marks(slot_of: Array, rows: int) -> None:
    for row in range(grid_thread(), rows, grid_threads()):
        slot_of[row] = -1


def mark_rows(
    columns: Columns,
    gradients: Gradients,
    rules: Rules,
    growth: Growth,
    batch: Batch,
    slot_of: Array,
) -> None:
    """Give each row its job's slot, and start each cleared histogram with all rows at zero."""
    order = growth.row_order + (batch.depth & 1) * columns.rows
    for job in range(job_count(growth, batch)):
        node = job_node(growth, batch, job)
        for place in range(growth.start[node] + grid_thread(), growth.stop[node], grid_threads()):
            slot_of[order[place]] = job_slot(growth, batch, job)
    for item in range(grid_thread(), job_count(growth, batch) * rules.features, grid_threads()):
        job = quotient(item, rules.features)
        feature = item - job * rules.features
        cell = (
            first_cell(rules, job_slot(growth, batch, job), feature)
            + 2 * columns.zero_bins[feature]
        )
        node = job_node(growth, batch, job)
        rows = int(row_count(growth, node))
        gradients.histograms[cell + GRADIENT] = 0 if batch.counts_rows else gradients.gradient[node]
        gradients.histograms[cell + HESSIAN] = (
            rows if batch.counts_rows else gradients.hessian[node]
        )


def move_entries(
    columns: Columns, gradients: Gradients, rules: Rules, slot_of: Array, sums: Array
) -> None:
    """Move each entry's pair from the zero bin to its own. ``sums`` is the histograms as uint64."""
    for entry in range(grid_thread(), columns.entry_starts[rules.features], grid_threads()):
        row = columns.entry_rows[entry]
        if slot_of[row] >= 0:
            feature = first_above(columns.entry_starts, 0, rules.features, entry) - 1
            cells = sums + first_cell(rules, slot_of[row], feature)
            _add_pair(cells + 2 * columns.bins[entry], gradients.pairs[row], 1)
            _add_pair(cells + 2 * columns.zero_bins[feature], gradients.pairs[row], -1)


def _add_pair(cells: Array, pair: int, sign: int) -> None:
    jit.atomic_add(cells, GRADIENT, np.uint64(sign * gradient_of(pair)))
    jit.atomic_add(cells, HESSIAN, np.uint64(sign * hessian_of(pair)))
