"""The emulator computes what NumPy computes."""

import numpy as np
import pytest

pytest.importorskip("cuda.bindings")

from tests.emulator import KernelFault, Memory
from tests.emulator_examples import (
    C_TYPES,
    COMPARISONS,
    COUNT,
    INTEGERS,
    build,
    launch,
)


def operands(dtype):
    """Return two arrays that hold every pair of edge values, and then random ones."""
    generator = np.random.default_rng(0)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        edges = [0, 1, 2, 7, 31, 32, 64, limits.max // 2 + 1, limits.max, limits.min]
        edges = np.concatenate([np.array(edges, dtype), ~np.array(edges, dtype)])
        values = generator.integers(limits.min, limits.max, (2, COUNT), dtype, endpoint=True)
        values >>= generator.integers(0, limits.bits, (2, COUNT), dtype)
    else:
        limits = np.finfo(dtype)
        edges = [0, 0.5, 1, 2.5, 1e-40, 2.0**31, 2.0**63, 2.0**64, np.inf, np.nan, limits.max]
        edges = np.array([*edges, limits.tiny, limits.smallest_subnormal], dtype)
        edges = np.concatenate([edges, -edges])
        scales = 2.0 ** generator.integers(-20, 70, (2, COUNT))
        values = (generator.normal(size=(2, COUNT)) * scales).astype(dtype)
    values[:, : len(edges) ** 2] = np.reshape(np.meshgrid(edges, edges), (2, -1))
    return values


def check(first, second, result_type, expected):
    """Assert that each C expression of `a` and `b` gives the bits of the array that it maps to."""
    operand_type = first.dtype.name
    lines = [f"out[{row * COUNT} + i] = {text};" for row, text in enumerate(expected)]
    kernel = build(
        f"{operand_type}* x, {operand_type}* y, {result_type}* out",
        f"typedef {operand_type} T; T a = x[i], b = y[i];" + "\n".join(lines),
    )
    out = np.zeros((len(expected), COUNT), result_type)
    launch(kernel, COUNT // 256, 256, first, second, out)
    for found, (text, wanted) in zip(out, expected.items(), strict=True):
        if wanted.dtype == object:
            wanted = (wanted % 2**64).astype(np.uint64)
        wanted = wanted.astype(result_type)
        np.testing.assert_array_equal(found, wanted, err_msg=text)
        assert (np.signbit(found) == np.signbit(wanted))[wanted == 0].all(), text


def flushed(values):
    if values.dtype != np.float32:
        return values
    return np.where(abs(values) < np.finfo(np.float32).tiny, np.copysign(0, values), values)


def quotient(a, b):
    return np.where((a < 0) == (b < 0), 1, -1) * (abs(a) // abs(b))


def each(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*(array.astype(object) for array in arrays))


@pytest.fixture(autouse=True)
def _allow_overflow():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic(dtype):
    a, b = operands(dtype)
    width = 8 * a.itemsize
    count = b & (width - 1)
    exact = a.astype(object)
    divisor = np.where(b.astype(object) == 0, 1, b.astype(object))
    expected = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "a * a + b": a * a + b,
        "-a": -a,
        "a < 0 ? -a : a": abs(a),
        "a / (b ? b : 1)": quotient(exact, divisor),
        "a % (b ? b : 1)": exact - divisor * quotient(exact, divisor),
        "a / 7": quotient(exact, 7),
        "min(a, b)": np.minimum(a, b),
        "max(a, b)": np.maximum(a, b),
        "(a & b) ^ (~a | 5)": (a & b) ^ (~a | 5),
        f"a << (b & {width - 1})": a << count,
        f"a >> (b & {width - 1})": a >> count,
        "(a >> 3) & 7": (a >> 3) & 7,
        "((a < 7) != (b < 7)) | ((a > 2) & (b > 2))": ((a < 7) != (b < 7)) | ((a > 2) & (b > 2)),
    }
    expected |= {f"a {sign} b": compare(a, b) for sign, compare in COMPARISONS.items()}
    check(a, b, dtype, expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_conversions_from_integers(dtype):
    a, b = operands(dtype)
    check(a, b, "int64", {f"({target})(T)(a ^ b)": (a ^ b).astype(target) for target in INTEGERS})
    check(a, b, "float64", {"a": a, "(float)a": a.astype(np.float32)})


def test_wide_products_and_bit_counts():
    a, b = operands("uint64")
    signed = a.view(np.int64).astype(object) * b.view(np.int64).astype(object)
    unsigned_low = (a & 0xFFFFFFFF) * (b & 0xFFFFFFFF)
    signed_low = a.astype(np.int32).astype(np.int64) * b.astype(np.int32)
    expected = {
        "__umul64hi(a, b)": a.astype(object) * b.astype(object) >> 64,
        "__mul64hi(a, b)": signed >> 64,
        "(uint64)(uint32)a * (uint32)b": unsigned_low,
        "(int64)(int32)a * (int32)b": signed_low,
        "__umulhi(a, b)": unsigned_low >> 32,
        "__mulhi(a, b)": signed_low >> 32,
        "__popcll(a)": each(int.bit_count, a),
        "__popc(a)": each(int.bit_count, a & 0xFFFFFFFF),
        "__clzll(a)": 64 - each(int.bit_length, a),
        "__clz(a)": 32 - each(int.bit_length, a & 0xFFFFFFFF),
        "a << 13 | a >> 51": a << 13 | a >> 51,
    }
    check(a, b, "uint64", expected)


def test_bit_instructions():
    a, b = operands("uint32")
    both = b.astype(np.uint64) << 32 | a
    instructions = {
        "shf.l.wrap.b32 %0, %1, %2, %2;": both << (b & 31) >> 32,
        "shf.r.wrap.b32 %0, %1, %2, %2;": both >> (b & 31),
        "shf.l.clamp.b32 %0, %1, %2, %2;": both << np.minimum(b, 32) >> 32,
        "shf.r.clamp.b32 %0, %1, %2, %2;": both >> np.minimum(b, 32),
        "shl.b32 %0, %1, %2;": a << b,
        "shr.u32 %0, %1, %2;": a >> b,
        "shr.s32 %0, %1, %2;": a.view(np.int32) >> np.minimum(b, 31),
        "bfe.u32 %0, %1, 5, 9;": a >> 5 & 511,
        "bfe.s32 %0, %1, 5, 9;": (a << 18).view(np.int32) >> 23,
        "bfe.s32 %0, %1, 28, 9;": a.view(np.int32) >> 28,
        "bfi.b32 %0, %1, %2, 8, 4;": b & 0xFFFFF0FF | (a & 15) << 8,
        "prmt.b32 %0, %1, %2, 0x0123;": a.byteswap(),
        "prmt.b32 %0, %1, %2, 0xCCC4;": b.astype(np.int8),
        "lop3.b32 %0, %1, %2, 255, 0x6A;": (a & b) ^ 255,
        "{ .reg .b16 l, h; mov.b32 {l, h}, %1; mov.b32 %0, {h, l}; }": a << 16 | a >> 16,
        "{ .reg .pred p; setp.lo.u32 p, %1, %2; mov.b32 %0, 3; @!p mov.b32 %0, 4; }": 4 - (a < b),
    }
    template = '[=] {{ T r; asm("{}" : "=r"(r) : "r"(a), "r"(b)); return r; }}()'
    check(a, b, "uint32", {template.format(text): value for text, value in instructions.items()})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_arithmetic(dtype):
    first, second = operands(dtype)
    a = flushed(first)
    b = flushed(second)
    zeros = (a == 0) & (b == 0)
    expected = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "a * b + a": flushed(a * b) + a,
        "a / b": a / b,
        "1 / a": 1 / a,
        "sqrt(a)": np.sqrt(a),
        "-a": -a,
        "fabs(a)": abs(a),
        "fmin(a, b)": np.where(zeros, -(-a - b), np.fmin(a, b)),
        "fmax(a, b)": np.where(zeros, a + b, np.fmax(a, b)),
        "copysign((T)3, b)": np.copysign(3, b),
        "floor(a)": np.floor(a),
        "ceil(a)": np.ceil(a),
        "trunc(a)": np.trunc(a),
        "rint(a)": np.rint(a),
    }
    check(first, second, dtype, {text: flushed(value) for text, value in expected.items()})
    expected = {f"a {sign} b": compare(a, b) for sign, compare in COMPARISONS.items()}
    negated = {f"!({text})": ~value for text, value in expected.items()}
    others = {"isnan(a)": np.isnan(a), "isinf(a)": np.isinf(a), "a < b || a > b": (a < b) | (a > b)}
    for group in (expected, negated, others):
        check(first, second, "uint8", group)


def test_conversions_between_floats_flush_subnormals():
    a, b = operands("float32")
    check(a, b, "float64", {"a": flushed(a)})
    a, b = operands("float64")
    check(a, b, "float32", {"a": flushed(a.astype(np.float32))})


def test_subnormals_survive_without_the_flag():
    tiny = np.full(32, 1e-40, np.float32)
    out = np.zeros(32)
    launch(build("float* x, double* out", "out[i] = x[i];", options=()), 1, 32, tiny, out)
    np.testing.assert_array_equal(out, tiny)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("target", "name"), [("int32", "int"), ("uint32", "uint"), ("int64", "ll"), ("uint64", "ull")]
)
def test_conversions_to_integers_round_and_saturate(dtype, target, name):
    a, b = operands(dtype)
    limits = np.iinfo(target)
    from_nan = 0 if dtype == "float32" and limits.bits == 32 else 1 << (limits.bits - 1)

    def clip(value):
        return from_nan if np.isnan(value) else int(min(max(value, limits.min), limits.max))

    modes = {"rz": np.trunc, "rn": np.rint, "rd": np.floor, "ru": np.ceil}
    expected = {
        f"__{C_TYPES[dtype]}2{name}_{mode}(a)": each(clip, rounded(flushed(a)))
        for mode, rounded in modes.items()
    }
    check(a, b, target, expected)


def test_powers_of_two():
    exponents = np.linspace(-2200, 2200, COUNT).astype(np.int32)
    check(exponents, exponents, "float64", {"ldexp(1.0, a)": np.ldexp(1.0, exponents)})


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
def test_struct_argument(architecture):
    declaration = "struct Job { double* out; int first, second; double scale; int8 small; };"
    body = "job.out[i] = (job.first * i + job.second) * job.scale + job.small + extra;"
    kernel = build("int16 extra, Job job", body, declaration, architecture)
    memory = Memory()
    out = np.zeros(64)
    fields = np.dtype("u8, i4, i4, f8, i1", align=True)
    job = np.array((memory.address(out), 3, -7, 0.5, -2), fields)[()]
    kernel(memory, 2, 32, (np.int16(-300), job))
    np.testing.assert_array_equal(out, (3 * np.arange(64) - 7) * 0.5 - 302)


def test_struct_argument_indexed_at_run_time():
    parameters = "const __grid_constant__ Table table, int* out"
    kernel = build(parameters, "out[i] = table.at[i];", "struct Table { int at[32]; };")
    table = np.array((np.arange(32) ** 2,), [("at", np.int32, 32)])[()]
    out = np.zeros(64, np.int32)
    launch(kernel, 1, 32, table, out)
    np.testing.assert_array_equal(out[:32], table["at"])
    with pytest.raises(KernelFault, match="parameter access out of bounds"):
        launch(kernel, 1, 64, table, out)


def test_vector_and_generic_accesses():
    body = """
        __shared__ int staged[32];
        int4 v = __ldg(x + i);
        int* chosen = t & 1 ? staged : spare;
        chosen[t] = v.x;
        __syncthreads();
        out[i] = make_int4(v.w, v.z, v.y, t & 1 ? staged[t] : spare[t]);"""
    x = np.arange(128, dtype=np.int32).reshape(32, 4)
    out = np.zeros_like(x)
    launch(build("int4* x, int* spare, int4* out", body), 1, 32, x, np.zeros(32, np.int32), out)
    np.testing.assert_array_equal(out, x[:, ::-1])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_shuffles(dtype):
    a, b = operands(dtype)
    index = np.arange(COUNT)
    scan = """[=] {
        T sum = a;
        for (int step = 1; step < 32; step *= 2) {
            T below = __shfl_up_sync(~0u, sum, step);
            if (t % 32 >= step) sum += below;
        }
        return sum;
    }()"""
    expected = {
        scan: a.reshape(-1, 32).cumsum(axis=1).ravel(),
        "__shfl_up_sync(~0u, a, 3, 8)": a[np.where(index % 8 >= 3, index - 3, index)],
        "__shfl_down_sync(~0u, a, 5)": a[np.where(index % 32 < 27, index + 5, index)],
        "__shfl_xor_sync(~0u, a, 9)": a[index ^ 9],
        "__shfl_sync(~0u, a, b)": a[index & ~31 | b & 31],
        "__shfl_sync(~0u, a, 7, 16)": a[index & ~15 | 7],
    }
    check(a, b, dtype, expected)


def test_shared_histogram():
    body = """
        extern __shared__ int counts[];
        __shared__ int64 extremes[2];
        if (t < 256) counts[t] = 0;
        if (t < 2) extremes[t] = 0;
        __syncthreads();
        for (int row = i; row < rows; row += gridDim.x * blockDim.x) {
            atomicAdd(counts + bins[row], 1);
            atomicMin(extremes, values[row]);
            atomicMax(extremes + 1, values[row]);
        }
        __syncthreads();
        if (t < 256) atomicAdd((uint64*)out + t, counts[t]);
        if (t == 0) atomicMin(out + 256, extremes[0]), atomicMax(out + 257, extremes[1]);"""
    kernel = build("uint8* bins, int64* values, int64* out, int rows", body)
    generator = np.random.default_rng(0)
    bins = generator.integers(0, 256, 10_007, np.uint8)
    values = generator.integers(-(2**60), 2**60, len(bins))
    out = np.zeros(258, np.int64)
    launch(kernel, 3, 1024, bins, values, out, np.int32(len(bins)), shared_bytes=1024)
    np.testing.assert_array_equal(out, [*np.bincount(bins), values.min(), values.max()])


def test_atomics_with_and_without_a_result():
    body = """
        int value = t;
        asm volatile("atom.add.s32 %0, [%1], %0;" : "+r"(value) : "l"(x + t) : "memory");
        asm volatile("red.global.max.s32 [%0], %1;" :: "l"(largest), "r"(-value) : "memory");"""
    x = np.arange(5, 37, dtype=np.int32)
    largest = np.array([-100], np.int32)
    launch(build("int* x, int* largest", body), 1, 32, x, largest)
    np.testing.assert_array_equal(x, 5 + 2 * np.arange(32))
    assert largest[0] == -5


def test_seed_sets_the_order_of_blocks_and_threads():
    kernel = build("int* counter, int* order", "order[atomicAdd(counter, 1)] = i;")
    orders = np.zeros((3, 512), np.int32)
    for order, seed in zip(orders, [1, 1, 2], strict=True):
        launch(kernel, 8, 64, np.zeros(1, np.int32), order, seed=seed)
    assert sorted(orders[0]) == list(range(512))
    assert (orders[0] == orders[1]).all()
    assert (orders[0] // 64 != orders[2] // 64).any()
    assert (orders[0] % 64 != orders[2] % 64).any()
