"""Lanes that are shared among a few independent problems, each in its own *seat*.

With P seats, lane l belongs to seat l mod P, and a parameter of the problems is P adjacent numbers. One seat is the
plain case of one problem across all lanes. `seats` is a tuple of P entries: its length is part of its type, so code is
compiled for each P, and pays nothing for being general.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from mindread.runtime.jit import inner
from mindread.runtime.lanes import LANES, WIDTH, address, intrinsic, repeat

Seats = tuple[int, ...]
ALONE: Seats = (0,)


def _pick(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def _fold(builder: Any, lanes: Any, n_seats: int) -> Any:
    while (n := lanes.type.count) > n_seats:
        lanes = builder.fadd(_pick(builder, lanes, range(n // 2)), _pick(builder, lanes, range(n // 2, n)))
    return lanes


def _deal(builder: Any, numbers: Any) -> Any:
    return _pick(builder, numbers, [lane % numbers.type.count for lane in range(WIDTH)])


def _place(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """For arguments (seats, array, *index, ...): the address of the seats' numbers there, and their type."""
    seats, kind, kinds = signature.args
    pairs = list(zip(cgutils.unpack_tuple(builder, values[2]), kinds, strict=True))[: kind.ndim]
    index = [context.cast(builder, *pair, types.intp) for pair in pairs]
    numbers = ir.VectorType(context.get_value_type(kind.dtype), len(seats))
    return address(context, builder, kind, values[1], index, numbers), numbers


@intrinsic
def seat_totals(typing: Any, seats: Any, lanes: Any) -> Any:
    """In each lane, the sum over the lanes of its seat."""
    return LANES(seats, lanes), lambda _, builder, __, values: _deal(builder, _fold(builder, values[1], len(seats)))


@intrinsic
def spread(typing: Any, seats: Any, array: Any, *index: Any) -> Any:
    """The numbers that start at `array[*index]`, each in the lanes of its seat."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = builder.load(_place(context, builder, signature, values)[0], align=4)
        return _deal(builder, builder.fptrunc(numbers, ir.VectorType(ir.FloatType(), len(seats))))

    return LANES(seats, array, types.StarArgTuple.from_types(index)), build


@intrinsic
def collect(typing: Any, seats: Any, array: Any, *index_and_lanes: Any) -> Any:
    """The reverse of `spread`: add each seat's sum of the lanes to the numbers that start at `array[*index]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place, numbers = _place(context, builder, signature, values)
        sums = builder.fpext(_fold(builder, cgutils.unpack_tuple(builder, values[2])[-1], len(seats)), numbers)
        builder.store(builder.fadd(builder.load(place, align=4), sums), place, align=4)

    return types.void(seats, array, types.StarArgTuple.from_types(index_and_lanes)), build


@inner
def add_scaled(
    seats: Seats, count: int, target: np.ndarray, to: int, factor: float, source: np.ndarray, start: int
) -> None:
    """`target[to : to + count] += factor * source[start : start + count]` in float64, for `count` seats in use."""
    if len(seats) == 1 or count == len(seats):
        _add_all(seats, target, to, factor, source, start)
    else:
        for seat in range(count):
            target[np.uintp(to + seat)] += factor * source[np.uintp(start + seat)]


@intrinsic
def _add_all(typing: Any, seats: Any, target: Any, to: Any, factor: Any, source: Any, start: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def read(at: int) -> tuple[Any, Any]:
            kind = signature.args[at]
            numbers = ir.VectorType(context.get_value_type(kind.dtype), len(seats))
            place = address(context, builder, kind, values[at], [values[at + 1]], numbers)
            return place, builder.load(place, align=4)

        (place, old), (_, more) = read(1), read(4)
        scaled = builder.fmul(repeat(builder, values[3], len(seats)), builder.fpext(more, old.type))
        builder.store(builder.fadd(old, scaled), place, align=4)

    return types.void(seats, target, types.intp, types.float64, source, types.intp), build
