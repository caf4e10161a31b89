"""What numba does not offer in plain Python: raw memory, bit casts and a jump table."""

import inspect

from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted

# Counting references to the machine's arrays would cost more than the instructions themselves.
inlined = njit(forceinline=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True)


@intrinsic
def pointer(typing_context, address, scalar_class):
    """Treat an integer as a pointer to scalars."""
    result = types.CPointer(scalar_class.instance_type)

    def generate(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(address, scalar_class), generate


@intrinsic
def reinterpret(typing_context, value, scalar_class):
    """Read a scalar's bits as another type of the same width."""
    result = scalar_class.instance_type

    def generate(context, builder, signature, arguments):
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value, scalar_class), generate


def jump_table(functions):
    """Return `call(index, values)`, which gives the result of `functions[index]` as 64 bits.

    `values` is a named tuple, and each function receives the fields that its parameters name.
    """
    functions = [function if is_jitted(function) else inlined(function) for function in functions]

    def generate(context, builder, signature, arguments):
        index, values = arguments
        result = cgutils.alloca_once(builder, context.get_value_type(types.int64))
        end = builder.append_basic_block()
        switch = builder.switch(index, end)
        for number, function in enumerate(functions):
            case = builder.append_basic_block()
            switch.add_case(index.type(number), case)
            builder.position_at_end(case)
            builder.store(_call(context, builder, function, signature.args[1], values), result)
            builder.branch(end)
        builder.position_at_end(end)
        return builder.load(result)

    @intrinsic
    def call(typing_context, index, values):
        return types.int64(index, values), generate

    return call


def _call(context, builder, function, tuple_type, values):
    fields = [tuple_type.fields.index(name) for name in inspect.signature(function).parameters]
    callee = types.Dispatcher(function)
    argument_types = tuple(tuple_type[field] for field in fields)
    signature = callee.get_call_type(context.typing_context, argument_types, {})
    arguments = [builder.extract_value(values, field) for field in fields]
    result = context.get_function(callee, signature)(builder, arguments)
    if signature.return_type == types.float64:
        return builder.bitcast(result, context.get_value_type(types.int64))
    return context.cast(builder, result, signature.return_type, types.int64)
