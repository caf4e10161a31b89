"""List the bins that hold rows, so that a scan of a few rows can skip the others."""

from gpuboost._backend import Array
from gpuboost._formulas.splits import BINS
from gpuboost._kernels.cpu.intrinsics import FLAGS, advance, count_bits, lowest_bit, take_flags

# Bins are listed this many at a time, which for a few rows takes no unpredictable branch.
_LISTED = 4
LIST_CELLS = BINS + _LISTED


def list_bins(seen: Array, out: Array) -> int:
    """Clear uint8 flags [BINS], list the bins that had one, and return how many."""
    count = 0
    for first in range(0, BINS, FLAGS):
        mask = take_flags(advance(seen, first))
        place = count
        count += count_bits(mask)
        while True:
            for lane in range(_LISTED):
                out[place + lane] = first + lowest_bit(mask)
                mask &= mask - 1
            place += _LISTED
            if mask == 0:
                break
    return count
