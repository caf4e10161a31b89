"""Hold a tree that grows level by level to the splits that best-first growth would make.

Best-first growth takes two nodes in an order that depends only on the paths to them. So deeper
levels can push a split out of the chosen ones, but never bring one back, and a tree that is cut
after every level ends as the best-first tree. It needs no launch for each node.
"""

from gpuboost._kernels.nodes import clear_split, is_split, level_start
from gpuboost._kernels.records import Growth, Trees


def limit_leaves(tree: Trees, growth: Growth, item: int) -> None:
    """A step for one item, between a level's search and its children. It may leave orphans."""
    size = _offer(tree, growth, 0, 0)
    leaves = 1
    least = growth.gain[0]
    while size > 0 and leaves < growth.max_leaves:
        node = int(growth.frontier[0])
        if growth.gain[node] < growth.least_gains[0]:
            break
        least = min(least, growth.gain[node])
        _sink(growth, size - 1)
        size = _offer_children(tree, growth, size - 1, node)
        leaves += 1
    growth.least_gains[1] = least if leaves == growth.max_leaves else 0.0
    while size > 0:
        node = int(growth.frontier[size - 1])
        size = _offer_children(tree, growth, size - 1, node)
        clear_split(tree, growth, node)


def _is_sooner(growth: Growth, node: int, other: int) -> bool:
    if growth.best_first and growth.gain[node] != growth.gain[other]:
        return growth.gain[node] > growth.gain[other]
    return node < other


def _offer_children(tree: Trees, growth: Growth, size: int, node: int) -> int:
    if node >= level_start(growth, 0):
        return size
    left = int(tree.left[node])
    return _offer(tree, growth, _offer(tree, growth, size, left), left + 1)


def _offer(tree: Trees, growth: Growth, size: int, node: int) -> int:
    """Put a node that has a split on the heap in ``frontier``, and return the heap's size."""
    if not is_split(tree, node):
        return size
    place = size
    while place > 0 and _is_sooner(growth, node, int(growth.frontier[(place - 1) >> 1])):
        growth.frontier[place] = growth.frontier[(place - 1) >> 1]
        place = (place - 1) >> 1
    growth.frontier[place] = node
    return size + 1


def _sink(growth: Growth, last: int) -> None:
    """Replace the top of the heap by its last node."""
    node = int(growth.frontier[last])
    place = 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += int(
            _is_sooner(growth, int(growth.frontier[child + 1]), int(growth.frontier[child]))
        )
        if child == last or not _is_sooner(growth, int(growth.frontier[child]), node):
            break
        growth.frontier[place] = growth.frontier[child]
        place = child
    growth.frontier[place] = node
