"""CUDA C to PTX through NVRTC, which needs neither a GPU nor a driver."""

import re
from dataclasses import dataclass
from functools import cache

from cuda.bindings import nvrtc


@dataclass(frozen=True)
class Compiled:
    """A kernel's PTX, and what the assembler reports that it needs on the chosen architecture."""

    ptx: str
    registers: int
    spill_bytes: int
    stack_bytes: int
    static_shared_bytes: int


@cache
def compile_cuda(source: str, architecture: str, options: tuple[str, ...]) -> Compiled:
    """Compile one kernel for an architecture such as "sm_90", or raise with NVRTC's log."""
    # A hit in the driver's cache would skip the assembler, and with it the resource report.
    flags = [f"-arch={architecture}", "--ptxas-options=-v", "--no-cache", *options]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        encoded = [flag.encode() for flag in flags]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise RuntimeError(f"NVRTC failed for {architecture} with {status.name}:\n{log}")
        ptx = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    if "registers" not in log:
        raise RuntimeError(f"No kernel was assembled for {architecture}:\n{log}")
    return Compiled(
        ptx=ptx,
        registers=_largest(log, "registers"),
        spill_bytes=_largest(log, "bytes spill"),
        stack_bytes=_largest(log, "bytes stack frame"),
        static_shared_bytes=_largest(log, "bytes smem"),
    )


def _fetch(program, get_size, get_text) -> str:
    _, size = get_size(program)
    buffer = bytearray(size)
    get_text(program, buffer)
    return buffer.decode().rstrip("\0")


def _largest(log: str, unit: str) -> int:
    return max(map(int, re.findall(rf"(\d+) {unit}", log)), default=0)
