"""Sum many few-valued features, such as one-hot ones, as one.

A *bundle* numbers the combinations of bins that its features take in the data, and grows while
those fit a byte. Its histogram over these codes then gives each feature's, exactly.
"""

from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_integer
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.cpu.histograms import clear_feature
from gpuboost._kernels.cpu.intrinsics import add_two, advance, scratch
from gpuboost._kernels.cpu.shares import share
from gpuboost._kernels.newton_nodes import first_cell, job_count, job_slot
from gpuboost._kernels.records import FEATURE_CELLS, Batch, Columns, Growth, Rules

FEW_BINS = 15
"""A feature with no more is bundled. Its missing values take the place after those."""
_PLACES = FEW_BINS + 1
_COMBINATIONS = BINS * _PLACES


class Coding(NamedTuple):
    """A bundle is kept under the number of its first feature."""

    codes: Array  # uint8 [feature, stride]
    code_counts: Array  # int32 [feature]: 0 unless it starts a bundle
    leader: Array  # int32 [feature]: the first of its bundle, or itself if it is in none
    bin_of: Array  # uint8 [feature, code]


class Bundled(NamedTuple):
    """The bundles and the other features, as *lanes*, and the way back from their histograms."""

    blocks: Array  # as in `Workspace`
    bin_counts: Array  # int32 [lane]
    lanes: int
    histograms: Array  # int64 [slot, lane, FEATURE_CELLS]
    lane: Array  # int32 [feature]
    usual_bin: Array  # int32 [feature]: the bin of most of its codes, or -1 if it is not bundled
    starts: Array  # int32 [feature + 1]: its range in the next two
    other_codes: Array  # int32: the codes that stand for another bin
    other_bins: Array


def find_bundles(task: int, tasks: int, columns: Columns, coding: Coding) -> None:
    seen, leader = scratch(np.uint8, _COMBINATIONS), -1
    begin, end = share(task, tasks, columns.features)
    for feature in range(begin, end):
        coding.leader[feature] = feature
        if columns.bin_counts[feature] > FEW_BINS:
            continue
        if leader < 0 or _count_combinations(columns, coding, leader, feature, seen) > MISSING_BIN:
            leader = feature
            coding.code_counts[leader] = 1
            _count_combinations(columns, coding, leader, feature, seen)
        coding.leader[feature] = leader
        _recode(columns, coding, leader, feature, seen)


def _combination(code: int, bin: int) -> int:
    return to_integer(code) * _PLACES + (to_integer(bin) & FEW_BINS)


def _count_combinations(
    columns: Columns, coding: Coding, leader: int, feature: int, seen: Array
) -> int:
    codes = advance(coding.codes, leader * columns.stride)
    bins = advance(columns.bins, feature * columns.stride)
    for cell in range(_COMBINATIONS):
        seen[cell] = 0
    for row in range(columns.rows):
        seen[_combination(codes[row], bins[row])] = 1
    count = 0
    for cell in range(_COMBINATIONS):
        count += seen[cell]
    return count


def _recode(columns: Columns, coding: Coding, leader: int, feature: int, seen: Array) -> None:
    """Number the combinations that were seen, in order. So no new code is below its old one."""
    count, old_code = 0, scratch(np.int64, BINS)
    for cell in range(coding.code_counts[leader] * _PLACES):
        if seen[cell]:
            place = cell & FEW_BINS
            coding.bin_of[feature * BINS + count] = MISSING_BIN if place == FEW_BINS else place
            seen[cell], old_code[count] = count, cell // _PLACES
            count += 1
    coding.code_counts[leader] = count
    for member in range(leader, feature):
        if coding.leader[member] == leader:
            bin_of = advance(coding.bin_of, member * BINS)
            for code in range(count - 1, -1, -1):
                bin_of[code] = bin_of[old_code[code]]
    codes = advance(coding.codes, leader * columns.stride)
    bins = advance(columns.bins, feature * columns.stride)
    for row in range(columns.rows):
        codes[row] = seen[_combination(codes[row], bins[row])]


def lanes_of(columns: Columns, coding: Coding) -> tuple[Columns, tuple[np.ndarray, ...]]:
    """Return the lanes as columns, and the tables of `Bundled` from ``lane`` on."""
    sources, lane = np.unique(coding.leader, return_inverse=True)
    own_counts, shape = coding.code_counts[coding.leader], (columns.features, -1)
    is_bundle = coding.code_counts[sources] > 0
    bins = columns.bins.reshape(shape)[sources]
    bins[is_bundle] = coding.codes.reshape(shape)[sources[is_bundle]]
    counts = np.where(is_bundle, coding.code_counts[sources], columns.bin_counts[sources])
    bin_of, is_used = coding.bin_of.reshape(shape), np.arange(BINS) < own_counts[:, None]
    middles = np.sort(np.where(is_used, bin_of, MISSING_BIN))[np.arange(len(lane)), own_counts // 2]
    features, codes = np.nonzero(is_used & (bin_of != middles[:, None]))
    usual = np.where(own_counts > 0, middles.astype(np.int32), -1)
    starts = np.searchsorted(features, np.arange(len(lane) + 1))
    tables = (lane, usual, starts, codes, bin_of[features, codes])
    lanes = columns._replace(bins=bins.ravel(), bin_counts=counts, features=len(sources))
    return lanes, tuple(table.astype(np.int32) for table in tables)


def unbundle(
    task: int,
    tasks: int,
    bundled: Bundled,
    bin_counts: Array,
    rules: Rules,
    growth: Growth,
    batch: Batch,
    out: Array,
) -> None:
    begin, end = share(task, tasks, rules.features)
    for job in range(job_count(growth, batch)):
        slot = job_slot(growth, batch, job)
        lanes = advance(bundled.histograms, slot * bundled.lanes * FEATURE_CELLS)
        totals = _totals(lanes, bundled.bin_counts[0])
        for feature in range(begin, end):
            source = advance(lanes, bundled.lane[feature] * FEATURE_CELLS)
            cells = advance(out, first_cell(rules, slot, feature))
            if bundled.usual_bin[feature] < 0:
                for cell in range(2 * bin_counts[feature]):
                    cells[cell] = source[cell]
                for cell in range(2 * MISSING_BIN, 2 * BINS):
                    cells[cell] = source[cell]
                continue
            clear_feature(cells, bin_counts[feature])
            gradient, hessian = totals
            for entry in range(bundled.starts[feature], bundled.starts[feature + 1]):
                sums = advance(source, 2 * bundled.other_codes[entry])
                add_two(advance(cells, 2 * bundled.other_bins[entry]), sums[0], sums[1])
                gradient, hessian = gradient - sums[0], hessian - sums[1]
            add_two(advance(cells, 2 * bundled.usual_bin[feature]), gradient, hessian)


def _totals(cells: Array, bins: int) -> tuple[int, int]:
    gradient, hessian = cells[2 * MISSING_BIN], cells[2 * MISSING_BIN + 1]
    for bin in range(bins):
        gradient, hessian = gradient + cells[2 * bin], hessian + cells[2 * bin + 1]
    return gradient, hessian
