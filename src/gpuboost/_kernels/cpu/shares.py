"""How a kernel's tasks divide its work."""


def share(task: int, tasks: int, total: int) -> tuple[int, int]:
    """Return the task's range of ``total`` items."""
    return total * task // tasks, total * (task + 1) // tasks


def overlap(begin: int, end: int, offset: int, size: int, cost: int) -> tuple[int, int]:
    """Return which of ``size`` items fall in the range of work [begin, end).

    The items cost ``cost`` each and follow ``offset`` units of other work.
    """
    first = min(max(begin - offset, 0) // cost, size)
    last = min(max(end - offset, 0) // cost, size)
    return first, last


def has_features_for(tasks: int, features: int) -> bool:
    """Say whether there are enough features for each task to have a fair share of its own."""
    return features >= 3 * tasks
