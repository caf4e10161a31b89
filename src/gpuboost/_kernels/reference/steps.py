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
    first, second = copies = [_host_copy(record) for record in records]
    for item in items:
        step(first, second, item)
    _copy_back(copies, records)


def _host_copy(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*map(_host_copy, value))
    return value if backend_of(value) is HOST else to_host(value).copy()


def _copy_back(copies: Iterable[Any], values: Iterable[Any]) -> None:
    for copy, value in zip(copies, values, strict=True):
        if isinstance(value, tuple):
            _copy_back(copy, value)
        elif copy is not value:
            value[...] = backend_of(value).asarray(copy)
