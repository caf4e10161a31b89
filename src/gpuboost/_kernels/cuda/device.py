"""The calls that need a real GPU. The tests put an emulator behind the same protocol."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import cupy
import numpy as np

from gpuboost._backend import Array, Backend
from gpuboost._kernels.cuda.transpile import OPTIONS, Source


class Launch(NamedTuple):
    source: Source
    blocks: int
    threads: int
    shared_bytes: int
    arguments: tuple[np.ndarray, ...]  # of one item each, which CuPy passes by value
    memory: Any  # keeps alive what the arguments point to


class Device(Protocol):
    backend: Backend
    multiprocessors: int

    def address(self, array: Array) -> int: ...

    def run(self, launch: Launch) -> None: ...

    def graph(self, launches: list[Launch]) -> Callable[[], None]: ...


@cache
def _load(source: Source, shared_bytes: int, device_id: int) -> Any:
    """The limit on shared memory is set for each device, hence the last part of the key."""
    kernel = cupy.RawKernel(source.code, source.name, options=OPTIONS)
    kernel.compile()
    if shared_bytes > 0:
        kernel.max_dynamic_shared_size_bytes = shared_bytes
    return kernel


class CupyDevice:
    """Work goes to CuPy's current stream, in order with the caller's own."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.multiprocessors = _multiprocessors(backend.device.id)

    def address(self, array: Array) -> int:
        return array.data.ptr

    def run(self, launch: Launch) -> None:
        self._prepare(launch)()

    def graph(self, launches: list[Launch]) -> Callable[[], None]:
        calls = [self._prepare(launch) for launch in launches]
        # The default stream cannot be captured, though a graph can be launched on it. This one
        # is not made current, because leaving its ``with`` block would undo a ``Stream.use()``.
        stream = cupy.cuda.Stream(non_blocking=True)
        stream.begin_capture()
        try:
            for call in calls:
                call(stream=stream)
        finally:
            graph = stream.end_capture()
        return partial(_replay, graph, launches)

    def _prepare(self, launch: Launch) -> Callable[..., None]:
        kernel = _load(launch.source, launch.shared_bytes, self.backend.device.id)
        grid, block = (launch.blocks,), (launch.threads,)
        return partial(kernel, grid, block, launch.arguments, shared_mem=launch.shared_bytes)


@cache
def _multiprocessors(device_id: int) -> int:
    return cupy.cuda.Device(device_id).attributes["MultiProcessorCount"]


def _replay(graph: Any, kept_alive: list[Launch]) -> None:
    graph.launch()
