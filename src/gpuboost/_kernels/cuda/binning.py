"""From floats to bins."""

import numpy as np

from gpuboost._backend import FLOAT32_MANTISSA, FLOAT32_UNIT, Array
from gpuboost._kernels.bisection import bin_of
from gpuboost._kernels.compiled import Matrix
from gpuboost._kernels.cuda.collectives import grid_thread, grid_threads, quotient
from gpuboost._kernels.records import BLOCK_FEATURES, Columns, Edges

WORD_BINS = 4
ROW_WORDS = BLOCK_FEATURES // WORD_BINS
"""The uint32 words in one row of a feature block."""
_BIN_BITS = 8


def _read(X: Matrix, bits: Matrix, row: int, column: int) -> float:
    """Widen exactly. CuPy makes float32 subnormals read as zero, so rebuild them from ``bits``."""
    index = row * X.row_step + column * X.column_step
    value = float(X.values[index])
    if value == 0.0:
        size = float(bits.values[index] & FLOAT32_MANTISSA) * FLOAT32_UNIT
        value = -size if bits.values[index] < 0 else size
    return value


def gather_columns(
    X: Matrix, bits: Matrix, rows: Array, size: int, features: Array, count: int, out: Array
) -> None:
    """``out`` is [count, size]."""
    for cell in range(grid_thread(), count * size, grid_threads()):
        feature = quotient(cell, size)
        out[cell] = _read(X, bits, rows[cell - feature * size], features[feature])


def bin_columns(X: Matrix, bits: Matrix, edges: Edges, columns: Columns, blocks: int) -> None:
    """A thread bins one row of a feature block, so a warp searches one feature's edges at once."""
    for item in range(grid_thread(), blocks * X.rows, grid_threads()):
        block = quotient(item, X.rows)
        row = item - block * X.rows
        first = block * BLOCK_FEATURES
        for feature in range(first, min(first + BLOCK_FEATURES, edges.features)):
            value = _read(X, bits, row, edges.sources[feature])
            columns.bins[feature * columns.stride + row] = np.uint8(bin_of(edges, feature, value))


def interleave(columns: Columns, words: Array, size: int) -> None:
    """A thread writes one word."""
    for word in range(grid_thread(), size, grid_threads()):
        block_row = quotient(word, ROW_WORDS)
        block = quotient(block_row, columns.rows)
        row = block_row - block * columns.rows
        first = block * BLOCK_FEATURES + (word & (ROW_WORDS - 1)) * WORD_BINS
        packed = 0
        for feature in range(first, min(first + WORD_BINS, columns.features)):
            bin = int(columns.bins[feature * columns.stride + row])
            packed |= bin << ((feature - first) * _BIN_BITS)
        words[word] = np.uint32(packed)
