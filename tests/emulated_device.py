"""The emulator behind the `Device` protocol, so that the real CUDA host code can drive it."""

import threading
from functools import cache

import cupy
import numpy as np

from gpuboost._backend import HOST, Backend
from gpuboost._kernels.cuda.transpile import OPTIONS
from tests.emulator import Kernel, Memory, compile_cuda

# The transpiler would ask the driver for the shuffle mask.
cupy._core._full_mask = lambda: 0xFFFFFFFF
_ONE_AT_A_TIME = threading.Lock()


def compiled(source, architecture="sm_90"):
    """Compile as CuPy does, which always flushes float32 subnormals."""
    return compile_cuda(source.code, architecture, (*OPTIONS, "-ftz=true"))


@cache
def _kernel(source):
    return Kernel(compiled(source).ptx)


class DirtyMemory(Backend):
    """Fills fresh arrays with rubbish, as a GPU's memory pool would."""

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.view(np.uint8).fill(0x5A)
        return array


class EmulatedDevice:
    backend = DirtyMemory(HOST.name, HOST.xp, HOST.device)
    multiprocessors = 1

    def __init__(self):
        self._memory = Memory()
        self.launches = []
        self.replays = 0

    def address(self, array):
        """A strided view may reach the whole array that owns its memory."""
        if array.flags.forc:
            return self._memory.address(array)
        return self._memory.address(array.base) + array.ctypes.data - array.base.ctypes.data

    def run(self, launch):
        self.launches.append(launch)
        arguments = tuple(argument[0] for argument in launch.arguments)
        shape = (launch.blocks, launch.threads)
        seed = len(self.launches) % 16
        with _ONE_AT_A_TIME:
            _kernel(launch.source)(self._memory, *shape, arguments, launch.shared_bytes, seed)

    def graph(self, launches):
        def replay():
            self.replays += 1
            for launch in launches:
                self.run(launch)

        return replay
