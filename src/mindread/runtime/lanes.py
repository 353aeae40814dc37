"""A vector of float32 lanes as a number in compiled code.

Numba vectorises only simple innermost loops. With lanes, nested loops of any length run on vector instructions, and
LLVM fits them to the processor. Lanes add, subtract, multiply and divide with each other and with numbers. They live
in C-ordered arrays whose last axis has length `WIDTH`: `get(a, i, j)` is `a[i, j, :]`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from mindread.runtime.jit import inner

WIDTH = 32
Lanes = Any
intrinsic: Callable[..., Any] = extending.intrinsic  # callers leave out its first argument
_FLOATS, _DOUBLES, _INTEGERS = (ir.VectorType(of, WIDTH) for of in (ir.FloatType(), ir.DoubleType(), ir.IntType(32)))
_FUSE = ("contract",)
_LIFT = 2.0**23 + 127  # a float32 this large has no fraction, so adding it rounds


def empty(*shape: int) -> np.ndarray:
    """A zeroed array of lanes with this shape, aligned to cache lines."""
    size = math.prod(shape) * WIDTH
    memory = np.zeros(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(*shape, WIDTH)


def in_lanes(table: np.ndarray) -> np.ndarray:
    """(row, column) as (vector, column, lane), with zeros after the last row."""
    padded = np.zeros((-(-len(table) // WIDTH) * WIDTH, table.shape[1]), np.float32)
    padded[: len(table)] = table
    return padded.reshape(-1, WIDTH, table.shape[1]).swapaxes(1, 2)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def repeat(builder: Any, scalar: Any, width: int = WIDTH) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, width)(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), width)(None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if kind == LANES else repeat(builder, context.cast(builder, value, kind, types.float32))


def call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _lanewise(function: Any, build: Callable[..., Any]) -> None:
    """Teach Numba a function of two operands, of which one may be a number."""

    @type_callable(function)
    def typer(context: Any) -> Any:
        return lambda left, right: LANES if LANES in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        pairs = zip(operands, signature.args, strict=True)
        return build(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FUSE)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _lanewise(getattr(operator, _name), _arithmetic(_instruction))
    _lanewise(getattr(operator, "i" + _name), _arithmetic(_instruction))
_lanewise(np.maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
_lanewise(np.minimum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))


@intrinsic
def assume(typing: Any, condition: Any) -> Any:
    """Promise the compiler that this holds. A length that it knows lets it unroll loops and keep lanes in registers."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.assume(values[0])

    return types.void(types.boolean), build


@intrinsic
def every(typing: Any, number: Any) -> Any:
    """The number in every lane."""
    return LANES(number), lambda context, builder, signature, values: _as_lanes(context, builder, values[0], number)


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum over lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{WIDTH}f32", ir.FloatType()(-0.0)
        return call(builder, name, ir.FloatType(), zero, values[0], fastmath=("reassoc",))

    return types.float32(lanes), build


@intrinsic
def largest(typing: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call(builder, f"llvm.vector.reduce.fmax.v{WIDTH}f32", ir.FloatType(), values[0], fastmath=("nnan",))

    return types.float32(lanes), build


@intrinsic
def sqrt(typing: Any, lanes: Any) -> Any:
    return LANES(lanes), lambda _, builder, __, values: call(builder, f"llvm.sqrt.v{WIDTH}f32", _FLOATS, values[0])


def address(context: Any, builder: Any, kind: Any, array: Any, index: list[Any], vector: Any) -> Any:
    index = index + [context.get_constant(types.intp, 0)] * (kind.ndim - len(index))
    array = context.make_array(kind)(context, builder, array)
    shape = [*cgutils.unpack_tuple(builder, array.shape)[:-1], context.get_constant(types.intp, WIDTH)]
    element = cgutils.get_item_pointer2(context, builder, array.data, shape, shape, "C", index)
    return builder.bitcast(element, vector.as_pointer())


def _unpack(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """The address of the lanes that the leading star-arguments index, and the arguments that are left."""
    kind, kinds = signature.args[0], list(signature.args[1])
    rest, depth = cgutils.unpack_tuple(builder, values[1]), kind.ndim - 1
    index = [context.cast(builder, rest[axis], kinds[axis], types.intp) for axis in range(depth)]
    operands = [_as_lanes(context, builder, *pair) for pair in zip(rest[depth:], kinds[depth:], strict=True)]
    return address(context, builder, kind, values[0], index, _FLOATS), operands


@intrinsic
def get(typing: Any, array: Any, *index: Any) -> Any:
    """`array[*index, :]`"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_unpack(context, builder, signature, values)[0], align=4)

    return LANES(array, types.StarArgTuple.from_types(index)), build


@intrinsic
def put(typing: Any, array: Any, *index_and_value: Any) -> Any:
    """`array[*index, :] = value`"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place, (value,) = _unpack(context, builder, signature, values)
        builder.store(value, place, align=4)

    return types.void(array, types.StarArgTuple.from_types(index_and_value)), build


@intrinsic
def add(typing: Any, array: Any, *index_and_value: Any) -> Any:
    """`array[*index, :] += value`"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place, (value,) = _unpack(context, builder, signature, values)
        builder.store(builder.fadd(builder.load(place, align=4), value, flags=_FUSE), place, align=4)

    return types.void(array, types.StarArgTuple.from_types(index_and_value)), build


@intrinsic
def load(typing: Any, vector: Any, start: Any) -> Any:
    """`vector[start : start + WIDTH]` of a float32 vector."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, vector, values[0], [values[1]], _FLOATS), align=4)

    return LANES(vector, types.intp), build


@intrinsic
def store(typing: Any, vector: Any, start: Any, value: Any) -> Any:
    """`vector[start : start + WIDTH] = value`"""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = address(context, builder, vector, values[0], [values[1]], _FLOATS)
        builder.store(_as_lanes(context, builder, values[2], value), place, align=4)

    return types.void(vector, types.intp, value), build


def first_lanes(builder: Any, count: Any, width: int = WIDTH) -> Any:
    positions = ir.VectorType(ir.IntType(32), width)(list(range(width)))
    return builder.icmp_signed("<", positions, repeat(builder, count, width))


@intrinsic
def take(typing: Any, vector: Any, start: Any, count: Any, filler: Any) -> Any:
    """`vector[start : start + count]` of a float64 vector in the first lanes, and `filler` in the rest."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = address(context, builder, vector, values[0], [values[1]], _DOUBLES)
        operands = place, ir.IntType(32)(8), first_lanes(builder, values[2]), repeat(builder, values[3])
        return builder.fptrunc(call(builder, f"llvm.masked.load.v{WIDTH}f64.p0", _DOUBLES, *operands), _FLOATS)

    return LANES(vector, types.intp, types.int32, types.float64), build


@intrinsic
def give(typing: Any, vector: Any, start: Any, count: Any, lanes: Any) -> Any:
    """Write the first lanes to `vector[start : start + count]` of a float64 vector."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = address(context, builder, vector, values[0], [values[1]], _DOUBLES)
        doubles, count = builder.fpext(values[3], _DOUBLES), values[2]
        # A masked store would be shorter, but many processors take tens of cycles for one.
        with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH))) as (whole, part):
            with whole:
                builder.store(doubles, place, align=8)
            with part:
                spilled, number = cgutils.alloca_once_value(builder, doubles), ir.DoubleType().as_pointer()
                cgutils.memcpy(builder, builder.bitcast(place, number), builder.bitcast(spilled, number), count)

    return types.void(vector, types.intp, types.int32, lanes), build


@intrinsic
def _power_of_two(typing: Any, lifted: Any) -> Any:
    """2ⁿ from n + `_LIFT`, whose lowest bits are the biased exponent."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS([23] * WIDTH)), _FLOATS)

    return LANES(lifted), build


@intrinsic
def _floor_of_log2(typing: Any, positive: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], _INTEGERS), _INTEGERS([23] * WIDTH))
        return builder.sitofp(builder.sub(biased, _INTEGERS([127] * WIDTH)), _FLOATS)

    return LANES(positive), build


@inner
def exp(x: Lanes) -> Lanes:
    """eˣ to float32 precision, with x held within ±40, so that a product of two never becomes denormal and slow."""
    x = np.minimum(np.maximum(x, -40.0), 40.0)
    lifted = x * (1 / math.log(2)) + _LIFT
    r = x - (lifted - _LIFT) * math.log(2)
    excess = 0.999999705 + r * (0.499991461 + r * (0.166676401 + r * (0.041898391 + r * 0.008290229)))  # minimax
    return _power_of_two(lifted) * (1 + r * excess)


@inner
def log(x: Lanes) -> Lanes:
    """log x for x > 0, from log m = 2 artanh((m − 1)/(m + 1)) with the mantissa m between √½ and √2."""
    n = _floor_of_log2(x * math.sqrt(2))
    power = _power_of_two(n + _LIFT)
    s = (x - power) / (x + power)
    square = s * s
    return n * math.log(2) + s * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inner
def wrap(x: Lanes) -> Lanes:
    """x less the nearest whole number."""
    return x - ((x + 1.5 * 2.0**23) - 1.5 * 2.0**23)


@inner
def normal_density(z: Lanes) -> Lanes:
    return exp(z * z * -0.5 - 0.5 * math.log(2 * math.pi))


@inner
def normal_below(z: Lanes, density: Lanes) -> Lanes:
    """Φ(z) to 1e-6, from z and its `normal_density` (Abramowitz and Stegun, 26.2.17)."""
    sign = np.minimum(np.maximum(z * 1e20, -1.0), 1.0)
    t = 1 / (1 + 0.2316419 * sign * z)
    tail = density * t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return 0.5 + sign * (0.5 - tail)


@inner
def n_vectors(n: int) -> int:
    """How many vectors n numbers fill."""
    return (n + WIDTH - 1) // WIDTH
