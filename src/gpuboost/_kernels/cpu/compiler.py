"""Compile a plain Python kernel, with all that it calls, to a C function, cached on disk.

A kernel is ``kernel(task, tasks, *arguments)``. It does share ``task`` of ``tasks`` of the work.
Its arrays are raw pointers, which have no negative indices to check for and no reference counts
for threads to fight over.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types

from gpuboost._formulas import elementary, primitives
from gpuboost._formulas.primitives import HIGHEST_EXPONENT, LOWEST_EXPONENT
from gpuboost._kernels.compiled import Signature, bind
from gpuboost._kernels.cpu.intrinsics import bits_float, float_bits, load_struct, select

_MANTISSA_BITS = 52
# numba cannot inline a call with starred arguments, and would optimise each kernel twice.
_ENTRY = """
def entry(task, tasks, address):
    arguments = load_struct(address, kind)
    kernel(task, tasks, {})
"""


def _to_float(value: Any) -> Any:
    return np.float64(value)


def _to_integer(value: Any) -> Any:
    # AVX2 converts vectors of floats to int32 only.
    return np.int64(np.int32(value))


def _to_wide_integer(value: Any) -> Any:
    return np.int64(value)


def _power_of_two(exponent: float) -> float:
    return bits_float((_to_integer(exponent) + HIGHEST_EXPONENT) << _MANTISSA_BITS)


def _floor_log2(value: float) -> Any:
    exponent = (float_bits(value) >> _MANTISSA_BITS) - HIGHEST_EXPONENT
    return np.float64(np.int32(min(max(exponent, LOWEST_EXPONENT), HIGHEST_EXPONENT)))


def _square_root(value: float) -> float:
    return np.sqrt(value)


def _where(condition: bool, if_true: Any, if_false: Any) -> Any:
    return select(condition, if_true, if_false)


_PRIMITIVES = {
    primitives.where: _where,
    primitives.to_float: _to_float,
    primitives.to_integer: _to_integer,
    primitives.to_wide_integer: _to_wide_integer,
    primitives.square_root: _square_root,
    primitives.power_of_two: _power_of_two,
    elementary.floor_log2: _floor_log2,
}


@cache
def _compile_callee(function: Any, inline: str = "never") -> Any:
    bound = bind(_PRIMITIVES.get(function, function), _compile_callee)
    bound.__qualname__ = _full_name(function)
    return numba.njit(
        bound,
        inline=inline,
        forceinline=True,
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )


def _full_name(function: Any) -> str:
    """Name a function together with the formulas that it closes over."""
    cells = [_full_name(cell.cell_contents) for cell in function.__closure__ or ()]
    return ".".join([function.__name__, *cells])


def _numba_type(signature: Signature) -> Any:
    if isinstance(signature, tuple):
        kind, *items = signature
        return types.BaseTuple.from_types([_numba_type(item) for item in items], kind)
    if isinstance(signature, np.dtype):
        return types.CPointer(numba.from_dtype(signature))
    return types.int64 if signature is int else types.float64


@cache
def _sources_digest() -> bytes:
    """numba checks only the file of the cached function for edits, not those of its callees."""
    package = Path(__file__).parents[2]
    paths = sorted([*package.glob("_formulas/*.py"), *package.glob("_kernels/**/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


@cache
def compile_kernel(kernel: Any, signature: Signature) -> Any:
    """Return a numba ``cfunc`` of (task, tasks, the address of the packed arguments)."""
    kind = _numba_type(signature)
    names = {"__name__": __name__, "kind": kind, "load_struct": load_struct}
    names["kernel"] = _compile_callee(kernel, "always")
    source = _ENTRY.format(", ".join(f"arguments[{place}]" for place in range(len(kind))))
    exec(compile(source, __file__, "exec"), names)
    entry = names["entry"]
    digest = hashlib.sha256(_sources_digest() + repr(signature).encode()).hexdigest()
    entry.__qualname__ = f"{_full_name(kernel)}.{digest[:16]}"
    return numba.cfunc("void(int64, int64, int64)", cache=True, error_model="numpy")(entry)
