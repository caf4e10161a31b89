"""The emulator catches a planted fault of every kind."""

import gc

import numpy as np
import pytest

pytest.importorskip("cuda.bindings")

from tests.emulator import KernelFault, Memory, compile_cuda
from tests.emulator_examples import (
    OPTIONS,
    build,
    launch,
    source_of,
)

SHARED = "__shared__ int s[64]; extern __shared__ int dynamic[];"
FILL = "s[t] = t; __syncthreads();"


def run_planted(body, blocks=2):
    """Run blocks of 64 threads. `x` and `fixed` have 128 values and `dynamic` has 64."""
    fixed = np.zeros(128, np.int32)
    fixed.flags.writeable = False
    x = np.zeros(256, np.int32)[64:192]
    kernel = build("int* x, int* fixed", body, SHARED)
    launch(kernel, blocks, 64, x, fixed, shared_bytes=256)
    return x


@pytest.mark.parametrize(
    ("fault", "body"),
    [
        ("global access out of bounds", "x[i + 1] = 1;"),
        ("global access out of bounds", "x[i] = fixed[i - 1];"),
        ("global access out of bounds", "x[i] = *(int*)(uint64)fixed[0];"),
        ("shared access out of bounds", "s[t + 1] = t; x[i] = s[t + x[i] + 1];"),
        ("shared access out of bounds", FILL + "x[i] = s[t - 1];"),
        ("shared access out of bounds", "dynamic[t + 1] = 1;"),
        ("misaligned access", "x[i] = *(int*)((char*)fixed + 2);"),
        ("misaligned access", "if (i == 0) *(int2*)(x + 1) = make_int2(t, fixed[0]);"),
        ("write to read only array", "fixed[i] = 1;"),
        ("write to read only array", "atomicAdd(fixed, 1);"),
        ("uninitialised shared read", "if (t) s[t] = t; __syncthreads(); x[i] = s[t];"),
        ("uninitialised shared read", "if (i < 64) s[t] = t; __syncthreads(); x[i] = s[t];"),
        ("uninitialised shared read", "if (i >= 64) s[t] = t; __syncthreads(); x[i] = s[t];"),
        ("uninitialised shared read", "atomicAdd(s, 1);"),
        ("shared race", "dynamic[t / 2] = t;"),
        ("shared race", FILL + "s[t] = s[t ^ 1];"),
        ("shared race", FILL + "s[t] = 1; __syncwarp(); x[i] = s[t ^ 32];"),
        ("shared race", FILL + "s[t] = __shfl_xor_sync(~0u, s[t ^ 1], 1);"),
        ("shared race", FILL + "atomicAdd(s, 1); x[i] = s[0];"),
        ("shared race", "dynamic[t] = t; if (t == 9) ((char*)dynamic)[3] = 1;"),
        ("global race", "if (t == 0) x[0] = i;"),
        ("global race", "x[i] = x[i ^ 1] + 1;"),
        ("global race", "x[i] = 1; __syncthreads(); x[i ^ 64] += 1;"),
        ("global race", "if (i == 0) x[0] = 0; __syncthreads(); atomicAdd(x, 1);"),
        ("barrier divergence", "if (t == 5) return; __syncthreads(); x[i] = 1;"),
        ("barrier divergence", "if (t < 32) __syncthreads(); x[i] = 1; __syncthreads();"),
        ("warp divergence", "if (t != 40) x[i] = __shfl_xor_sync(~0u, t, 1);"),
        ("warp divergence", "x[i] = __shfl_xor_sync(0xFFFF, t, 1);"),
        ("warp divergence", "if (t & 1) __syncwarp();"),
        ("instruction budget exceeded", "while (((volatile int*)fixed)[0] == 0);"),
        ("instruction budget exceeded", "while (fixed[0] == 0) __syncthreads();"),
    ],
)
def test_planted_fault_is_caught(fault, body):
    with pytest.raises(KernelFault, match=fault):
        run_planted(body)


@pytest.mark.parametrize(
    "body",
    [
        "s[t] = t; __syncthreads(); x[i] = s[t ^ 32] ^ 32;",
        "s[t] = t; __syncwarp(); x[i] = s[t ^ 1] ^ 1;",
        "((char*)s)[t] = t; __syncthreads(); x[i] = ((char*)s)[t ^ 1] ^ 1;",
        "x[i ^ 32] = t ^ 32; __syncthreads(); x[i] += fixed[0];",
        "__shared__ int z; if (!t) z = *fixed;" + FILL + "dynamic[t] = 0; x[i] = s[t] + z;",
        "extern __shared__ int alias[]; dynamic[t] = t; __syncthreads(); x[i] = alias[t];",
    ],
)
def test_ordered_accesses_are_no_race(body):
    np.testing.assert_array_equal(run_planted(body), np.arange(128) % 64)


def test_fault_names_the_block_thread_and_instruction():
    with pytest.raises(KernelFault, match=r"in example, block 1, thread 63, at `st\.global\.u32 "):
        run_planted("x[i + 1] = 1;")


@pytest.mark.parametrize(
    ("expression", "options", "refused"),
    [
        ("fma(x[0], x[1], x[2])", OPTIONS, "fma.rn.f64"),
        ("x[0] + x[1]", (), "add.f64"),
        ("(float)x[0] * (float)x[1]", (), "mul.f32"),
        ("__sinf(x[0])", OPTIONS, "sin.approx"),
        ("atomicAdd(x + 1, 1.0)", OPTIONS, "atom.global.add.f64"),
        ("clock()", OPTIONS, "%clock"),
    ],
)
def test_inexact_and_unknown_instructions_are_refused(expression, options, refused):
    with pytest.raises(NotImplementedError, match=refused):
        build("double* x", f"x[i] = {expression};", options=options)


@pytest.mark.parametrize(
    ("error", "message", "change"),
    [
        (TypeError, "takes 1 arguments, got 0", {"arguments": ()}),
        (TypeError, "must have 4 bytes, got 8", {"arguments": (np.int64(1),)}),
        (TypeError, "must be a NumPy scalar, got int", {"arguments": (1,)}),
        (ValueError, "blocks", {"blocks": 0}),
        (ValueError, "threads", {"threads": 48}),
        (ValueError, "threads", {"threads": 2048}),
        (ValueError, "shared_bytes", {"shared_bytes": 1 << 20}),
    ],
)
def test_bad_launch_is_rejected(error, message, change):
    options = {"blocks": 1, "threads": 32, "arguments": (np.int32(1),)} | change
    with pytest.raises(error, match=message):
        build("int value", "")(Memory(), **options)


def test_addresses_are_stable_and_keep_arrays_alive():
    memory = Memory()
    out = np.zeros((8, 4), np.int32, order="F")
    address = memory.address(out)
    sources = [memory.address(np.full(32, value, np.int32)) for value in range(20_000)]
    gc.collect()
    assert memory.address(out.T) == address != memory.address(out[:, :2])
    kernel = build("int* x, int* out", "out[i] = x[i];")
    kernel(memory, 1, 32, (np.uint64(sources[77]), np.uint64(address)))
    assert (out == 77).all()
    with pytest.raises(ValueError, match="contiguous"):
        memory.address(out[::2])


@pytest.mark.parametrize(
    ("fault", "array"),
    [("out of bounds", np.zeros(0, np.int32)), ("misaligned", np.zeros(200, np.uint8)[1:])],
)
def test_accesses_are_checked_against_the_host_array(fault, array):
    with pytest.raises(KernelFault, match=fault):
        launch(build("int* x", "x[i] = 1;"), 1, 32, array)


def test_compiler_reports_resources():
    body = "__shared__ int s[64]; s[t] = t; __syncthreads(); x[i] = s[x[i]];"
    lean = compile_cuda(source_of("int* x", body), "sm_90", OPTIONS)
    assert lean.registers > 0
    assert (lean.spill_bytes, lean.stack_bytes, lean.static_shared_bytes) == (0, 0, 256)
    body = """
        double kept[40];
        _Pragma("unroll") for (int k = 0; k < 40; k++) kept[k] = x[k];
        _Pragma("unroll") for (int k = 0; k < 40; k++) x[k] = kept[39 - k];"""
    source = source_of("volatile double* x", body)
    crowded = compile_cuda(source, "sm_90", ("--maxrregcount=24",))
    assert crowded.spill_bytes > 0
    assert crowded.stack_bytes > 0


def test_compiler_raises_with_the_log():
    with pytest.raises(RuntimeError, match='"missing" is undefined'):
        build("int* x", "x[i] = missing;")
