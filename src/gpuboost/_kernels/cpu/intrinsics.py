"""Machine operations that numba lacks, behind plain names. Arrays are raw pointers here."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()
CACHE_LINE = 64
COMPARED = 16
"""How many values `count_below` compares."""
SQUARE = 8
"""The side of what `transpose_square` copies."""
PICKED = 8
"""How many items `pick` chooses from."""
MARKED = 32
"""How many items `mark_members` looks up, which is also the bytes in its set."""
FLAGS = 64
"""How many flags `take_flags` reads."""


def _operation(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Any]:
    """Pair a signature with ``emit(builder, *operands)``, as `intrinsic` expects."""

    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        result = emit(builder, *operands)
        return context.get_dummy_value() if signature.return_type == types.void else result

    return signature, generate


def _vector_at(builder: Any, pointer: Any, item: Any, count: int) -> Any:
    return builder.bitcast(pointer, ir.VectorType(item, count).as_pointer())


def _vector_of(builder: Any, items: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(items[0].type, len(items)), None)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, _INT32(lane))
    return vector


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """Return the pointer to ``pointer[count]``."""
    return _operation(pointer(pointer, types.int64), lambda builder, at, by: builder.gep(at, [by]))


@intrinsic(prefer_literal=True)
def scratch(_: Any, like: Any, count: Any) -> Any:
    """Reserve an uninitialised stack array of constant length, typed like a dtype or an array.

    It ends with the calling function, even an inlined one, and so must not be returned.
    """

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(context.get_data_type(like.dtype), count.literal_value)
        memory.align = CACHE_LINE
        return memory

    return types.CPointer(like.dtype)(like, count), generate


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Start loading ``pointer[index]`` into the cache. Any address is harmless."""

    def emit(builder: Any, array: Any, at: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(array, [at]), _BYTES)
        for_reading, keep_close, is_data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, for_reading, keep_close, is_data])

    return _operation(types.void(pointer, types.int64), emit)


@intrinsic
def add_two(_: Any, pointer: Any, first: Any, second: Any) -> Any:
    """Add to the int64 cells ``pointer[0]`` and ``pointer[1]`` in one instruction."""

    def emit(builder: Any, cells: Any, *addends: Any) -> None:
        both = _vector_at(builder, cells, _INT64, 2)
        total = builder.add(builder.load(both, align=8), _vector_of(builder, list(addends)))
        builder.store(total, both, align=8)

    return _operation(types.void(pointer, types.int64, types.int64), emit)


@intrinsic
def accumulate(_: Any, pointer: Any, count: Any) -> Any:
    """Turn ``count`` pairs of int64 cells into their running sums."""

    def emit(builder: Any, cells: Any, size: Any) -> None:
        pairs = _vector_at(builder, cells, _INT64, 2)
        total = cgutils.alloca_once_value(builder, ir.VectorType(_INT64, 2)([0, 0]))
        with cgutils.for_range(builder, size) as loop:
            pair = builder.gep(pairs, [loop.index])
            builder.store(builder.add(builder.load(total), builder.load(pair, align=8)), total)
            builder.store(builder.load(total), pair, align=8)

    return _operation(types.void(pointer, types.int64), emit)


@intrinsic
def count_below(_: Any, pointer: Any, value: Any) -> Any:
    """Count how many of the first `COMPARED` floats at ``pointer`` are less than ``value``.

    All of them count as less than NaN.
    """

    def emit(builder: Any, floats: Any, limit: Any) -> Any:
        vector = builder.load(_vector_at(builder, floats, limit.type, COMPARED), align=4)
        below = builder.fcmp_unordered("<", vector, _vector_of(builder, [limit] * COMPARED))
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(COMPARED)), _INT64))

    return _operation(types.int64(pointer, pointer.dtype), emit)


@intrinsic
def transpose_square(_: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> Any:
    """Copy `SQUARE` rows of as many floats, ``source_step`` apart, into the columns of another."""

    def emit(builder: Any, rows: Any, row_step: Any, columns: Any, column_step: Any) -> None:
        item = ir.FloatType() if source.dtype == types.float32 else ir.DoubleType()

        def line(start: Any, step: Any, index: int) -> Any:
            pointer = builder.gep(start, [builder.mul(step, _INT64(index))])
            return _vector_at(builder, pointer, item, SQUARE)

        half = SQUARE // 2
        zipped = [lane + other for lane in range(SQUARE) for other in (0, SQUARE)]
        masks = [ir.VectorType(_INT32, SQUARE)(zipped[at : at + SQUARE]) for at in (0, SQUARE)]
        vectors = [builder.load(line(rows, row_step, index), align=4) for index in range(SQUARE)]
        # Each perfect shuffle moves one bit of the row number into the column number.
        for _ in range(half.bit_length()):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        for index, vector in enumerate(vectors):
            builder.store(vector, line(columns, column_step, index), align=4)

    return _operation(types.void(source, types.int64, target, types.int64), emit)


def _pick_orders() -> Any:
    """Return, for each mask, the lanes with the mask's set bits first."""
    order = ir.VectorType(ir.IntType(8), PICKED)
    masks = range(1 << PICKED)
    lanes = [sorted(range(PICKED), key=lambda lane: ~mask >> lane & 1) for mask in masks]
    return ir.ArrayType(order, len(masks))([order(each) for each in lanes])


@intrinsic
def pick(_: Any, items: Any, flags: Any, wanted: Any, out: Any) -> Any:
    """Of `PICKED` int32 items, copy those whose uint8 flag is ``wanted``, and return how many.

    It is one shuffle, looked up by the flags, so it overwrites `PICKED` cells of ``out``.
    """

    def emit(builder: Any, source: Any, marks: Any, mark: Any, target: Any) -> Any:
        name = builder.module.get_unique_name("pick_orders")
        table = cgutils.global_constant(builder.module, name, _pick_orders())
        lanes = builder.load(_vector_at(builder, marks, mark.type, PICKED), align=1)
        chosen = builder.icmp_unsigned("==", lanes, _vector_of(builder, [mark] * PICKED))
        mask = builder.zext(builder.bitcast(chosen, ir.IntType(PICKED)), _INT64)
        wide = ir.VectorType(_INT32, PICKED)
        order = builder.zext(builder.load(builder.gep(table, [_INT64(0), mask])), wide)
        # Without this mask, LLVM loads the lanes one by one and misses the shuffle.
        order = builder.and_(order, wide([PICKED - 1] * PICKED))
        vector = builder.load(_vector_at(builder, source, _INT32, PICKED), align=4)
        places = [builder.extract_element(order, _INT32(lane)) for lane in range(PICKED)]
        picked = _vector_of(builder, [builder.extract_element(vector, at) for at in places])
        builder.store(picked, _vector_at(builder, target, _INT32, PICKED), align=4)
        return builder.ctpop(mask)

    return _operation(types.int64(items, flags, types.uint8, out), emit)


@intrinsic
def mark_members(_: Any, bit_set: Any, items: Any, out: Any) -> Any:
    """For `MARKED` uint8 items, write 1 if the item's bit is on in a set of 256, and else 0."""

    def emit(builder: Any, table: Any, source: Any, target: Any) -> None:
        byte = ir.IntType(8)
        vector = ir.VectorType(byte, MARKED)
        values = builder.load(_vector_at(builder, source, byte, MARKED), align=1)
        set_bytes = builder.load(_vector_at(builder, table, byte, MARKED), align=1)
        places = builder.lshr(values, vector([3] * MARKED))
        lanes = [builder.extract_element(places, _INT32(lane)) for lane in range(MARKED)]
        found = _vector_of(builder, [builder.extract_element(set_bytes, at) for at in lanes])
        shifted = builder.lshr(found, builder.and_(values, vector([7] * MARKED)))
        marks = builder.and_(shifted, vector([1] * MARKED))
        builder.store(marks, _vector_at(builder, target, byte, MARKED), align=1)

    return _operation(types.void(bit_set, items, out), emit)


@intrinsic
def take_flags(_: Any, flags: Any) -> Any:
    """Clear `FLAGS` uint8 flags, and return a mask of those that were set."""

    def emit(builder: Any, pointer: Any) -> Any:
        place = _vector_at(builder, pointer, ir.IntType(8), FLAGS)
        vector = builder.load(place, align=1)
        zeros = ir.Constant(vector.type, None)
        builder.store(zeros, place, align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", vector, zeros), _INT64)

    return _operation(types.int64(flags), emit)


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """Return the position of the lowest set bit of a mask, or 64 if there is none."""
    signature = types.int64(types.int64)
    return _operation(signature, lambda builder, x: builder.cttz(x, ir.IntType(1)(0)))


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return _operation(types.int64(types.int64), lambda builder, x: builder.ctpop(x))


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """Return a float64's bits. Non-negative floats order as these do, and their max vectorises."""
    return _operation(types.int64(types.float64), lambda builder, x: builder.bitcast(x, _INT64))


@intrinsic
def bits_float(_: Any, bits: Any) -> Any:
    signature = types.float64(types.int64)
    return _operation(signature, lambda builder, x: builder.bitcast(x, ir.DoubleType()))


@intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose without a branch."""
    signature = if_true(types.boolean, if_true, if_true)
    return _operation(signature, lambda builder, *operands: builder.select(*operands))


@intrinsic
def atomic_add(_: Any, pointer: Any, index: Any, amount: Any) -> Any:
    """Add to ``pointer[index]`` and return what it held."""
    return _atomic("add", pointer)


@intrinsic
def atomic_max(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    return _atomic("max", pointer)


@intrinsic
def atomic_store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    return _atomic("xchg", pointer)


def _atomic(name: str, pointer: Any) -> Any:
    def emit(builder: Any, array: Any, at: Any, operand: Any) -> Any:
        return builder.atomic_rmw(name, builder.gep(array, [at]), operand, "acq_rel")

    return _operation(pointer.dtype(pointer, types.int64, pointer.dtype), emit)


@intrinsic
def atomic_load(_: Any, pointer: Any, index: Any) -> Any:
    def emit(builder: Any, array: Any, at: Any) -> Any:
        return builder.load_atomic(builder.gep(array, [at]), "acquire", align=8)

    return _operation(types.int64(pointer, types.int64), emit)


@intrinsic
def call_kernel(_: Any, entry: Any, task: Any, tasks: Any, arguments: Any) -> Any:
    """Call the C function at the address ``entry`` with the other three integers."""

    def emit(builder: Any, address: Any, *operands: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_INT64] * 3)
        builder.call(builder.inttoptr(address, kind.as_pointer()), operands)

    return _operation(types.void(*[types.int64] * 4), emit)


@intrinsic
def load_struct(_: Any, address: Any, kind: Any) -> Any:
    """Read a tuple of the numba type ``kind`` from an integer address."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        layout = context.get_value_type(signature.return_type)
        return builder.load(builder.inttoptr(operands[0], layout.as_pointer()))

    return kind.instance_type(types.int64, kind), generate


@intrinsic
def pointer_to(_: Any, array: Any) -> Any:
    """Return the raw pointer of a NumPy array."""

    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return context.make_array(array)(context, builder, operands[0]).data

    return types.CPointer(array.dtype)(array), generate
