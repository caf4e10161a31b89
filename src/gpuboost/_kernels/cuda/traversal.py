"""Send binned rows through trees, a thread for each row."""

from gpuboost._backend import Array
from gpuboost._kernels.cuda.collectives import grid_thread, grid_threads
from gpuboost._kernels.records import Columns, Trees
from gpuboost._kernels.routing import find_leaf


def add_wide_trees(columns: Columns, trees: Trees, margins: Array) -> None:
    """Each leaf holds a value for every output."""
    for row in range(grid_thread(), columns.rows, grid_threads()):
        for tree in range(trees.total):
            root = int(trees.roots[tree])
            values = trees.value + find_leaf(columns, trees, root, row) * trees.width
            for output in range(trees.width):
                margins[output * columns.rows + row] += values[output]


def add_trees(
    columns: Columns, trees: Trees, margins: Array, outputs: int, first_output: int
) -> None:
    for row in range(grid_thread(), columns.rows, grid_threads()):
        output = first_output
        for first_tree in range(min(outputs, trees.total)):
            total = margins[output * columns.rows + row]
            for tree in range(first_tree, trees.total, outputs):
                root = int(trees.roots[tree])
                total += trees.value[find_leaf(columns, trees, root, row)]
            margins[output * columns.rows + row] = total
            output = output + 1 if output + 1 < outputs else 0
