"""What the CPU and CUDA kernel sets share: binding formulas, packing arguments, replaying."""

import struct
from abc import abstractmethod
from collections.abc import Callable
from functools import cache, cached_property, partial
from types import CellType, FunctionType
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gpuboost._backend import Array
from gpuboost._kernels.contract import Kernels

Signature: TypeAlias = Any
"""``int``, ``float``, an array's dtype, or a tuple's class followed by its items' signatures."""
Launch = TypeVar("Launch")


class Matrix(NamedTuple):
    """A matrix of any layout, with its strides in items."""

    values: Array
    row_step: int
    column_step: int
    rows: int
    columns: int

    @classmethod
    def of(cls, X: Array) -> "Matrix":
        return cls(X, X.strides[0] // X.itemsize, X.strides[1] // X.itemsize, *X.shape)


def bind(function: Any, compile_callee: Callable[[Any], Any]) -> FunctionType:
    """Copy a function so that it calls ``compile_callee(f)`` for each plain function ``f``.

    Formulas carry no compiler's decorator. This is how each compiler comes to see them as its own.
    """

    def resolve(value: Any) -> Any:
        return compile_callee(value) if isinstance(value, FunctionType) else value

    scope = function.__globals__
    names = {name: resolve(scope[name]) for name in function.__code__.co_names if name in scope}
    cells = [resolve(cell.cell_contents) for cell in function.__closure__ or ()]
    closure = tuple(CellType(value) for value in cells)
    return FunctionType(function.__code__, {**function.__globals__, **names}, closure=closure)


def pack(
    value: Any, address: Callable[[Array], int], known: dict[int, Any], strided: bool = False
) -> tuple[Signature, bytes]:
    """Lay an argument out as a C struct of 8-byte fields: pointers, int64 and float64.

    ``known`` remembers the records that have been packed, and keeps them alive.
    """
    if isinstance(value, tuple):
        if id(value) not in known:
            strided = isinstance(value, Matrix)
            items = [pack(item, address, known, strided) for item in value]
            signatures, parts = zip(*items, strict=True)
            known[id(value)] = ((type(value), *signatures), b"".join(parts)), value
        return known[id(value)][0]
    if isinstance(value, int):
        return int, struct.pack("q", value)
    if isinstance(value, float):
        return float, struct.pack("d", value)
    if not (strided or value.flags.c_contiguous):
        raise ValueError(f"A kernel needs a contiguous array, got strides {value.strides}.")
    return value.dtype, struct.pack("Q", address(value))


def pieces(total: int, size: int) -> int:
    """Return how many pieces of ``size`` cover ``total``."""
    return (total + size - 1) // size


class CompiledKernels(Kernels, Generic[Launch]):
    """Kernels that consist of launches, which can be recorded once and replayed without Python."""

    _recording: list[Launch] | None = None

    @abstractmethod
    def _run(self, launch: Launch) -> None: ...

    @abstractmethod
    def _replayer(self, launches: list[Launch]) -> Callable[[], None]: ...

    @cached_property
    def _recorded_arguments(self) -> dict[int, Any]:
        return {}

    def _pack(self, value: Any, address: Callable[[Array], int]) -> tuple[Signature, bytes]:
        """Recorded launches mostly take the same records."""
        return pack(value, address, {} if self._recording is None else self._recorded_arguments)

    def _submit(self, launch: Launch) -> None:
        if self._recording is None:
            self._run(launch)
        else:
            self._recording.append(launch)

    def repeatable(self, steps: Callable[[], None]) -> Callable[[], None]:
        outer = self._recording
        launches = self._recording = []
        try:
            steps()
        finally:
            self._recording = outer
            if outer is None:
                self._recorded_arguments.clear()
        replayer = cache(partial(self._replayer, launches))

        def replay() -> None:
            if self._recording is not None:
                self._recording += launches
            elif launches:
                replayer()()

        return replay

    @cached_property
    def _scratches(self) -> dict[str, Array]:
        return {}

    def _scratch(self, purpose: str, size: int) -> Array:
        """Return int32 memory that recorded launches share, so that it does not grow with them."""
        if len(self._scratches.get(purpose, ())) <= size:
            self._scratches[purpose] = self.backend.empty(size + size // 8 + 1, np.int32)
        return self._scratches[purpose]
