"""Find the bins of single values, such as a sparse matrix's entries."""

from typing import NamedTuple

from gpuboost._backend import Array
from gpuboost._formulas.primitives import Value, to_integer, where
from gpuboost._formulas.splits import BINS, MISSING_BIN
from gpuboost._kernels.records import Edges

_BIN_BITS = 8


class Entries(NamedTuple):
    values: Array  # float64 [entry]
    features: Array  # int32 [entry]
    bins: Array  # int64 [entry]


def bin_of(edges: Edges, feature: Value, value: Value) -> Value:
    place = to_integer(feature) * BINS
    for shift in range(1, _BIN_BITS + 1):
        is_above = edges.values[place + ((BINS >> shift) - 1)] < value
        place = place + to_integer(is_above) * (BINS >> shift)
    return where(value == value, place & MISSING_BIN, MISSING_BIN)


def bin_entry(entries: Entries, edges: Edges, entry: Value) -> None:
    entries.bins[entry] = bin_of(edges, entries.features[entry], entries.values[entry])
