"""Compile CUDA C without a GPU, and run the PTX on the CPU with every access checked.

`compiler` makes PTX, `parser` and `decoder` turn it into steps, and `interpreter` runs them.
To support another arithmetic instruction, add a line to `operations.OPERATIONS`.
"""

from tests.emulator.compiler import Compiled, compile_cuda
from tests.emulator.kernel import Kernel, KernelFault
from tests.emulator.memory import Memory

__all__ = ["Compiled", "Kernel", "KernelFault", "Memory", "compile_cuda"]
