"""Check a launch, run it, and report its fault."""

from functools import lru_cache

import numpy as np

from tests.emulator.decoder import decode
from tests.emulator.interpreter import run
from tests.emulator.layout import REGION, STATE, WARP_SIZE, Fault, Space
from tests.emulator.memory import Memory
from tests.emulator.parser import Variable, parse
from tests.emulator.races import GLOBAL_CELL_BITS

MAX_SHARED_BYTES = 227 * 1024  # What a block can have on sm_90.
MAX_ALIGNMENT = 16


def _aligned_bytes(size: int) -> np.ndarray:
    buffer = np.zeros(size + MAX_ALIGNMENT, np.uint8)
    return buffer[-buffer.ctypes.data % MAX_ALIGNMENT :][:size]


# All kernels use one clock, one shared memory and one history, so launch from one thread at a time.
_STATES = np.zeros(1, STATE)
_SHARED = _aligned_bytes(MAX_SHARED_BYTES)
_SHARED_HISTORY = np.zeros((MAX_SHARED_BYTES, 3), np.int64)
_GLOBAL_HISTORY = np.zeros((1 << GLOBAL_CELL_BITS, 4), np.int64)
_SENT = np.zeros(WARP_SIZE, np.int64)
_STATES["shared_host"] = _SHARED.ctypes.data


class KernelFault(Exception):
    """A kernel did something whose outcome on a GPU is an error or undefined."""


class Kernel:
    """The one kernel in `ptx`. A launch faults once its threads have run `budget` steps in all."""

    def __init__(self, ptx: str, budget: int = 2_000_000_000) -> None:
        self._program = parse(ptx)
        self._code = decode(self._program)
        self._budget = budget
        self._registers = np.empty((0, 0), np.int64)
        self._positions = np.empty(self._program.max_threads, np.int64)

        steps = self._code.steps
        maybe_shared = np.isin(steps["space"], [Space.SHARED, Space.GENERIC])
        self._shared_cell_bits = steps["size_bits"][maybe_shared].min(initial=3)

        self._parameter_offsets, size = _pack(self._program.parameters)
        self._parameters = _aligned_bytes(size)
        self._lay_out_windows()

    def __call__(
        self,
        memory: Memory,
        blocks: int,
        threads: int,
        arguments: tuple,
        shared_bytes: int = 0,
        seed: int = 0,
    ) -> int:
        """Run a launch in an order set by `seed`, and return the number of steps that it took."""
        self._check_shape(blocks, threads, shared_bytes)
        self._set_arguments(arguments)
        self._windows["size"][self._dynamic] = shared_bytes
        if len(self._registers) < threads:
            self._registers = np.tile(self._code.registers, (threads, 1))
        state = _STATES[0]
        state["blocks"] = blocks
        state["threads"] = threads
        state["budget"] = self._budget
        state["shared_cell_bits"] = self._shared_cell_bits
        parts = (
            self._code.steps,
            self._registers,
            self._positions,
            memory.regions,
            self._windows,
            _GLOBAL_HISTORY,
            _SHARED_HISTORY,
        )
        fault = Fault(run(_STATES, parts, *_schedule(blocks, threads, seed), _SENT))
        if fault:
            raise KernelFault(
                f"{fault.name.lower().replace('_', ' ')} in {self._program.name}, "
                f"block {state['block']}, thread {state['thread']}, "
                f"at `{self._code.texts[self._positions[state['thread']]]}`"
            )
        return self._budget - int(state["budget"])

    def _lay_out_windows(self) -> None:
        """Give each variable a region. All `extern` arrays start at one address, as on a GPU."""
        windows = [(0, 0, False, 0)]
        for parameter, offset in zip(
            self._program.parameters, self._parameter_offsets, strict=True
        ):
            host = self._parameters.ctypes.data + offset
            windows.append((host, parameter.size, False, Space.PARAM))
        offsets, self._static_bytes = _pack(self._program.shared)
        for array, offset in zip(self._program.shared, offsets, strict=True):
            host = _SHARED.ctypes.data + (offset if array.size else self._static_bytes)
            windows.append((host, array.size, True, Space.SHARED))
        self._windows = np.array(windows, REGION)
        self._dynamic = (self._windows["space"] == Space.SHARED) & (self._windows["size"] == 0)

    def _check_shape(self, blocks: int, threads: int, shared_bytes: int) -> None:
        if blocks < 1:
            raise ValueError(f"blocks must be at least 1, got {blocks}")
        if threads % WARP_SIZE or not 0 < threads <= self._program.max_threads:
            limit = self._program.max_threads
            raise ValueError(f"threads must be a multiple of 32 up to {limit}, got {threads}")
        if not 0 <= shared_bytes <= MAX_SHARED_BYTES - self._static_bytes:
            limit = MAX_SHARED_BYTES - self._static_bytes
            raise ValueError(f"shared_bytes must be from 0 to {limit}, got {shared_bytes}")

    def _set_arguments(self, arguments: tuple) -> None:
        name = self._program.name
        parameters = self._program.parameters
        if len(arguments) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, got {len(arguments)}")
        buffer = self._parameters.data
        for index, argument in enumerate(arguments):
            if not isinstance(argument, np.generic):
                found = type(argument).__name__
                raise TypeError(f"argument {index} of {name} must be a NumPy scalar, got {found}")
            size = parameters[index].size
            if argument.nbytes != size:
                found = argument.nbytes
                raise TypeError(f"argument {index} of {name} must have {size} bytes, got {found}")
            offset = self._parameter_offsets[index]
            buffer[offset : offset + size] = argument.tobytes()


def _pack(variables: list[Variable]) -> tuple[list[int], int]:
    """Return the variables' offsets, and an end that suits any alignment."""
    offsets = []
    end = 0
    for variable in variables:
        offsets.append(end + -end % variable.alignment)
        end = offsets[-1] + variable.size
    return offsets, end + -end % MAX_ALIGNMENT


@lru_cache(maxsize=256)
def _schedule(blocks: int, threads: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the blocks, and that of the threads as [warp, lane]."""
    generator = np.random.default_rng(seed)
    warps = generator.permutation(np.arange(threads, dtype=np.int64).reshape(-1, WARP_SIZE))
    block_order = generator.permutation(np.arange(blocks, dtype=np.int64))
    return block_order, generator.permuted(warps, axis=1)
