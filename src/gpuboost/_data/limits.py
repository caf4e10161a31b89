"""The limits on input. Each is checked before any work that depends on it."""

from gpuboost._formulas.impurity import CODED_FEATURES

# Row indices are int32, and so are the indices of up to twice as many nodes.
MAX_ROWS = (1 << 30) - 1
MAX_DEPTH = MAX_ROWS
MAX_FEATURES = min(1 << 21, CODED_FEATURES)
MAX_ENTRIES = MAX_NODES = (1 << 31) - 1
MAX_CLASSES = 10_000
# Codes of levels are exact in float32.
MAX_LEVELS = 1 << 24
# Far above real use, and low enough that a weighted squared error is finite.
MAX_TARGET = 1e100
MAX_WEIGHT = 1e30


def require_at_most(limit: int, count: int, subject: str, unit: str) -> None:
    if count > limit:
        raise ValueError(f"{subject} has {count:,} {unit}, and the limit is {limit:,}.")
