"""LLVM vectors as numba values.

A vector has any power-of-two number of lanes; LLVM spreads it over as many registers as the CPU needs.
Arithmetic and comparisons work lane by lane, also with a scalar on the right. Loads and stores address
a C-contiguous array by flat index and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

Vec = Any  # how kernels annotate a vector
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}x{lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


class Tile(types.UniTuple):
    """A tuple of vectors, whose index is not checked."""

    def __init__(self, dtype: Vector, count: int) -> None:
        super().__init__(dtype, count)
        self.name = f"Tile({dtype}x{count})"


register_model(Tile)(models.UniTupleModel)


@lower_builtin(operator.getitem, Tile, types.intp)
def _vector_of_tile(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # numba indexes a tuple by a switch, which keeps LLVM from unrolling a loop over the tile.
    chosen, *others = cgutils.unpack_tuple(builder, args[0])
    for place, vector in enumerate(others, 1):
        chosen = builder.select(builder.icmp_signed("==", args[1], args[1].type(place)), vector, chosen)
    return chosen


operation = intrinsic(prefer_literal=True)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(picks)), picks))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def call_prefetch(builder: Any, pointer: Any) -> None:
    for_reading, keep_close, data_cache = INT32(0), INT32(3), INT32(1)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, for_reading, keep_close, data_cache])


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def read_vector(builder: Any, pointer: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def write_vector(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def call_lanewise(builder: Any, name: str, *arguments: Any) -> Any:
    shape = arguments[0].type
    suffix = _suffix(shape) if isinstance(shape, ir.VectorType) else shape.intrinsic_name
    return call_llvm(builder, f"llvm.{name}.{suffix}", shape, list(arguments))


def _operands(context: Any, builder: Any, like: Vector, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors, with scalars converted to the lane type and broadcast."""
    return [
        value
        if isinstance(kind, Vector)
        else broadcast(builder, context.cast(builder, value, kind, like.dtype), like.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _compare(builder: Any, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(left.type.element, ir.IntType):
        return builder.icmp_signed(symbol, left, right)
    return builder.fcmp_ordered(symbol, left, right)


def _define_operator(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            if len(args) != 2 or not isinstance(args[0], Vector):
                return None
            left, right = args
            if right != left and not isinstance(right, types.Number):
                return None
            return (Vector(types.boolean, left.lanes) if gives_mask else left)(left, right)

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args[0], signature.args, args))


def _define_arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, ir.IntType)
        return getattr(builder, on_integers if is_integer else on_floats)(left, right)

    _define_operator(getattr(operator, f"__{name}__"), emit)
    _define_operator(getattr(operator, f"__i{name}__"), emit)


def _define_comparison(function: Any, symbol: str) -> None:
    _define_operator(function, lambda builder, a, b: _compare(builder, symbol, a, b), gives_mask=True)


_define_arithmetic("add", "fadd", "add")
_define_arithmetic("sub", "fsub", "sub")
_define_arithmetic("mul", "fmul", "mul")
_define_arithmetic("truediv", "fdiv", "sdiv")
_define_arithmetic("and", "and_", "and_")
_define_arithmetic("or", "or_", "or_")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")
_define_comparison(operator.ne, "!=")


@operation
def splat(typer: Any, scalar: Any, lanes: Any) -> Any:
    """`scalar` in each of `lanes` lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, args[0], lanes.literal_value)

    scalar = types.unliteral(scalar)
    return Vector(scalar, lanes.literal_value)(scalar, lanes), emit


@operation
def load(typer: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, array, *args[:2])
        return read_vector(builder, pointer, context.get_value_type(signature.return_type))

    return Vector(array.dtype, lanes.literal_value)(array, types.intp, lanes), emit


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    positions = ir.Constant(ir.VectorType(INT32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", positions, broadcast(builder, count, lanes))


@operation
def load_first(typer: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    """Like `load`, but touches at most `count` elements and leaves the other lanes zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        wanted = _first_lanes(builder, args[2], vector.count)
        pointer = builder.bitcast(address(context, builder, array, *args[:2]), vector.as_pointer())
        name = f"llvm.masked.load.{_suffix(vector)}.p0"
        return call_llvm(builder, name, vector, [pointer, INT32(1), wanted, vector(None)])

    return Vector(array.dtype, lanes.literal_value)(array, types.intp, types.int32, lanes), emit


@operation
def store(typer: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        write_vector(builder, address(context, builder, array, *args[:2]), args[2])

    return (types.void(array, types.intp, vector), emit) if vector.dtype == array.dtype else None


@operation
def store_first(typer: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Like `store`, but touches at most `count` elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, *args[:2]), args[3].type.as_pointer())
        arguments = [args[3], pointer, INT32(1), _first_lanes(builder, args[2], vector.lanes)]
        call_llvm(builder, f"llvm.masked.store.{_suffix(args[3].type)}.p0", ir.VoidType(), arguments)

    return (types.void(array, types.intp, types.int32, vector), emit) if vector.dtype == array.dtype else None


@operation
def prefetch(typer: Any, array: Any, index: Any) -> Any:
    """Start fetching an element's cache line. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call_prefetch(builder, builder.bitcast(address(context, builder, array, *args), cgutils.voidptr_t))

    return types.void(array, types.intp), emit


@operation
def convert(typer: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as `dtype`. Floats become integers by truncation."""
    source, target = vector.dtype, dtype.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if source == target:
            return args[0]
        from_float, to_float = isinstance(source, types.Float), isinstance(target, types.Float)
        if from_float != to_float:
            cast = builder.fptosi if from_float else builder.sitofp
        elif target.bitwidth > source.bitwidth:
            cast = builder.fpext if from_float else builder.sext
        else:
            cast = builder.fptrunc if from_float else builder.trunc
        return cast(args[0], context.get_value_type(signature.return_type))

    return Vector(target, vector.lanes)(vector, dtype), emit


@operation
def fma(typer: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend with one rounding, for vectors or for scalars."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(left, Vector):
            args = _operands(context, builder, left, signature.args, args)
        return call_lanewise(builder, "fma", *args)

    return (left(left, right, addend) if isinstance(left, Vector) else left(left, left, left)), emit


@operation
def where(typer: Any, mask: Any, chosen: Any, other: Any) -> Any:
    like = chosen if isinstance(chosen, Vector) else other

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, like, signature.args[1:], args[1:]))

    return like(mask, chosen, other), emit


def _pick(symbol: str) -> Callable[..., Any]:
    # Written as compare and select, this is one instruction; a NaN on either side yields the right one.
    return lambda builder, a, b: builder.select(_compare(builder, symbol, a, b), a, b)


def _binary(combine: Callable[..., Any]) -> Any:
    def binary(typer: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return combine(builder, *_operands(context, builder, left, signature.args, args))

        return left(left, right), emit

    return operation(binary)


def _unary(name: str) -> Any:
    def unary(typer: Any, vector: Any) -> Any:
        return vector(vector), lambda context, builder, signature, args: call_lanewise(builder, name, *args)

    return operation(unary)


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduction(typer: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            # Halving fixes the order of operations, whatever the register width.
            value = args[0]
            while (lanes := value.type.count) > 1:
                low = shuffle(builder, value, value, list(range(lanes // 2)))
                high = shuffle(builder, value, value, list(range(lanes // 2, lanes)))
                value = combine(builder, low, high)
            return builder.extract_element(value, INT32(0))

        return vector.dtype(vector), emit

    return operation(reduction)


minimum = _binary(_pick("<"))
maximum = _binary(_pick(">"))
sqrt = _unary("sqrt")
absolute = _unary("fabs")
rounded = _unary("rint")
lane_min = _reduction(_pick("<"))
lane_max = _reduction(_pick(">"))
lane_sum = _reduction(lambda builder, a, b: builder.fadd(a, b))


@operation
def lane_bits(typer: Any, mask: Any) -> Any:
    """An integer whose bit i is set where lane i of the mask is true."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@operation
def lowest_bit(typer: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@operation
def float_bits(typer: Any, value: Any) -> Any:
    """The bit pattern of a float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit
