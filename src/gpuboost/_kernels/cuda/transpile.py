"""Turn a plain Python kernel, with all that it calls, into CUDA C++ by ``cupyx.jit``.

This is the only use of CuPy's private modules. The public launcher of ``cupyx.jit`` can neither
turn off fused multiply-add nor raise shared memory above 48 KB.
"""

from functools import cache
from types import MethodType
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx.jit import _compile, _cuda_types, _interface, _internal_types

from gpuboost._formulas import primitives
from gpuboost._kernels.compiled import Signature, bind

OPTIONS = ("--fmad=false",)
LEAST_RESIDENT_BLOCKS = 2
"""The compiler limits registers so that this many blocks fit a multiprocessor."""
# In the other mode, float literals are float32.
_MODE = "numpy"
# No kernel uses float16, and this header would need those of the CUDA toolkit.
_UNUSED_INCLUDE = '#include "cupy/float16.cuh"'


class Source(NamedTuple):
    name: str
    code: str


def _where(condition: bool, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


def _to_float(value: Any) -> Any:
    return np.float64(value)


def _to_integer(value: Any) -> Any:
    return np.int64(value)


def _square_root(value: float) -> float:
    return cupy.sqrt(value)


def _power_of_two(exponent: float) -> float:
    return cupy.ldexp(1.0, np.int32(exponent))


_PRIMITIVES = {
    primitives.where: _where,
    primitives.to_float: _to_float,
    primitives.to_integer: _to_integer,
    primitives.to_wide_integer: _to_integer,
    primitives.square_root: _square_root,
    primitives.power_of_two: _power_of_two,
}


@cache
def _device_function(function: Any) -> Any:
    bound = bind(_PRIMITIVES.get(function, function), _device_function)
    return _interface._JitRawKernel(bound, _MODE, device=True)


class _Struct(_cuda_types.TypeBase):
    """A record. The transpiler reads a field by calling the type's method of that name."""

    def __init__(self, name: str, kind: Any, field_types: list[Any]) -> None:
        self._name = name
        fields = dict(zip(kind._fields, field_types, strict=True))
        members = " ".join(f"{ctype} {field};" for field, ctype in fields.items())
        inner = "".join(ctype.declaration for ctype in field_types if isinstance(ctype, _Struct))
        self.declaration: str = f"{inner}struct {self._name} {{ {members} }};"
        for field, ctype in fields.items():
            setattr(self, field, MethodType(self._read_field, (field, ctype)))

    @staticmethod
    def _read_field(field: tuple[str, Any], instance: Any) -> Any:
        return _internal_types.Data(f"{instance.code}.{field[0]}", field[1])

    def __str__(self) -> str:
        return self._name


def _cuda_type(signature: Signature, position: int = 0) -> Any:
    if isinstance(signature, tuple):
        kind, *items = signature
        return _Struct(f"{kind.__name__}{position}", kind, [_cuda_type(item) for item in items])
    if isinstance(signature, np.dtype):
        return _cuda_types.Ptr(_cuda_types.Scalar(signature))
    return _cuda_types.Scalar(np.int64 if signature is int else np.float64)


@cache
def transpile(kernel: Any, signatures: tuple[Signature, ...], threads: int) -> Source:
    """``RawKernel`` checks no types, so each combination of them gets source of its own."""
    types = [_cuda_type(signature, position) for position, signature in enumerate(signatures)]
    attributes = [
        'extern "C"',
        "__global__",
        f"__launch_bounds__({threads}, {LEAST_RESIDENT_BLOCKS})",
    ]
    bound = bind(kernel, _device_function)
    result = _compile.transpile(bound, attributes, _MODE, types, _cuda_types.void)
    structs = [ctype.declaration for ctype in types if isinstance(ctype, _Struct)]
    return Source(result.func_name, "\n".join([*structs, result.code.replace(_UNUSED_INCLUDE, "")]))
