"""Weighted quantiles by group: deal the rows out to their groups, and select within each."""

from typing import NamedTuple

import numpy as np

from gpuboost._backend import Array
from gpuboost._formulas.primitives import to_float, to_wide_integer
from gpuboost._formulas.random import draw_below
from gpuboost._kernels.cpu.intrinsics import advance
from gpuboost._kernels.cpu.shares import share


class Rows(NamedTuple):
    values: Array  # float64 [row]
    masses: Array  # int64 [row]
    groups: Array  # int64 [row]
    rows: int


class Dealt(NamedTuple):
    """The rows that have mass, group by group."""

    values: Array
    masses: Array
    cursors: Array  # int64 [task, group]: first its counts, and then where its next rows go
    starts: Array  # int64 [group + 1]
    groups: int


def count_rows(task: int, tasks: int, rows: Rows, dealt: Dealt) -> None:
    counts = advance(dealt.cursors, task * dealt.groups)
    begin, end = share(task, tasks, rows.rows)
    for row in range(begin, end):
        counts[rows.groups[row]] += rows.masses[row] > 0


def place_groups(task: int, tasks: int, dealt: Dealt, owners: int) -> None:
    """Runs as one task."""
    place = 0
    for group in range(dealt.groups):
        for owner in range(owners):
            count = dealt.cursors[owner * dealt.groups + group]
            dealt.cursors[owner * dealt.groups + group] = place
            place += count
        dealt.starts[group + 1] = place


def deal_rows(task: int, tasks: int, rows: Rows, dealt: Dealt) -> None:
    cursors = advance(dealt.cursors, task * dealt.groups)
    begin, end = share(task, tasks, rows.rows)
    for row in range(begin, end):
        if rows.masses[row] > 0:
            place = cursors[rows.groups[row]]
            cursors[rows.groups[row]] = place + 1
            dealt.values[place] = rows.values[row]
            dealt.masses[place] = rows.masses[row]


def select(task: int, tasks: int, dealt: Dealt, level: float, out: Array) -> None:
    """A task takes the groups that start in its share of the rows."""
    begin, end = share(task, tasks, dealt.starts[dealt.groups])
    for group in range(dealt.groups):
        first, stop = dealt.starts[group], dealt.starts[group + 1]
        if begin <= first < min(end, stop):
            out[group] = _quantile(
                advance(dealt.values, first), advance(dealt.masses, first), stop - first, level
            )


def _quantile(values: Array, masses: Array, size: int, level: float) -> float:
    total = 0
    for index in range(size):
        total += masses[index]
    wanted = min(to_wide_integer(np.rint(to_float(total) * level)), total)
    low, high, turn = 0, size, 0
    while True:
        turn += 1
        pivot = values[low + draw_below(0, turn, high - low)]
        middle, mass = _move_below(values, masses, low, high, pivot)
        if middle == low:
            # The pivot is the least, so take those that equal it.
            middle, mass = _move_below(values, masses, low, high, np.nextafter(pivot, np.inf))
            if wanted <= mass:
                break
        if wanted <= mass:
            high = middle
        else:
            low, wanted = middle, wanted - mass
    following = pivot
    if wanted == mass and middle < size:
        following = values[middle]
        for index in range(middle, size):
            following = min(following, values[index])
    return pivot / 2 + following / 2 + 0.0


def _move_below(values: Array, masses: Array, low: int, high: int, limit: float) -> tuple[int, int]:
    """Bring the values below a limit to the front, without a branch. Return their end and mass."""
    total = 0
    for index in range(low, high):
        value, mass = values[index], masses[index]
        values[index], masses[index] = values[low], masses[low]
        values[low], masses[low] = value, mass
        low += value < limit
        total += mass * (value < limit)
    return low, total
