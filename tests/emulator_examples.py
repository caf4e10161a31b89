"""Build and run small CUDA C kernels, to test the emulator itself."""

import operator

import numpy as np

from tests.emulator import Kernel, Memory, compile_cuda

OPTIONS = ("--fmad=false", "-ftz=true")
C_TYPES = {
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}
INTEGERS = [name for name in C_TYPES if "int" in name]
PRELUDE = "".join(f"typedef {c_type} {name};\n" for name, c_type in C_TYPES.items())
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
COUNT = 1024


def source_of(parameters, body, declarations=""):
    return f"""{PRELUDE}{declarations}
        extern "C" __global__ void example({parameters}) {{
            int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
            {body}
        }}"""


def build(parameters, body, declarations="", architecture="sm_90", options=OPTIONS):
    source = source_of(parameters, body, declarations)
    return Kernel(compile_cuda(source, architecture, options).ptx, budget=10_000_000)


def launch(kernel, blocks, threads, *arguments, **options):
    memory = Memory()
    scalars = tuple(
        np.uint64(memory.address(argument)) if isinstance(argument, np.ndarray) else argument
        for argument in arguments
    )
    kernel(memory, blocks, threads, scalars, **options)
