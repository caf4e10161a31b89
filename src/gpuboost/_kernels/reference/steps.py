"""Run steps in the interpreter. They index freely, so they get NumPy copies of other arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuboost._backend import HOST, backend_of, to_host
from gpuboost._kernels.contract import Step


def for_each(step: Step, first: Any, second: Any, items: int, cost: int) -> None:
    _run(step, (first, second), range(items))


def for_all(step: Step, first: Any, second: Any, items: int) -> None:
    _run(step, (first, second), [np.arange(items)])


def _run(step: Step, records: tuple[Any, Any], items: Iterable[Any]) -> None:
    first, second = copies = [
        record._make(x if backend_of(x) is HOST else to_host(x).copy() for x in record)
        for record in records
    ]
    for item in items:
        step(first, second, item)
    for record, copy in zip(records, copies, strict=True):
        for array, result in zip(record, copy, strict=True):
            if array is not result:
                array[...] = backend_of(array).asarray(result)
