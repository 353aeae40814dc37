"""Lanes and seats against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from mindread.runtime import lanes
from mindread.runtime.jit import routine
from mindread.runtime.lanes import WIDTH, add, every, exp, get, give, log, put, take, total
from mindread.runtime.seats import add_scaled, collect, seat_totals, spread


@routine
def arithmetic(a, b, out):
    x, y = get(a, 0), get(b, 0)
    put(out, 0, 0, x + y)
    put(out, 0, 1, 2 - x)
    put(out, 0, 2, x * y / 3)
    put(out, 1, 0, np.maximum(x, y))
    put(out, 1, 1, np.minimum(x, 0.5))
    put(out, 1, 2, every(7))
    add(out, 1, 2, y)
    return total(x)


@routine
def exp_and_log(x, positive, out):
    for v in range(len(x)):
        put(out, 0, v, exp(get(x, v)))
        put(out, 1, v, log(get(positive, v)))


@routine
def take_and_give(vector, start, count, taken, given):
    put(taken, 0, take(vector, start, count, -1.0))
    give(given, start, count, get(taken, 0))


@routine
def by_seat(seats, count, x, numbers, out, collected, scaled):
    put(out, 0, seat_totals(seats, get(x, 0)))
    put(out, 1, spread(seats, numbers, 3))
    collect(seats, collected, 3, get(x, 0))
    add_scaled(seats, count, scaled, 1, 2.0, numbers, 3)


@routine
def normal_and_wrap(z, out):
    x = lanes.load(z, 3)
    put(out, 0, lanes.normal_below(x, lanes.normal_density(x)))
    put(out, 1, lanes.wrap(x))
    lanes.store(out[2], 0, lanes.sqrt(x * x))
    return lanes.largest(x)


def test_the_normal_distribution_wrapping_and_unaligned_vectors():
    z, out = np.linspace(-7.1, 6, WIDTH + 3, dtype=np.float32), lanes.empty(3)
    assert normal_and_wrap(z, out) == 6
    np.testing.assert_allclose(out, [ndtr(z[3:]), z[3:] - z[3:].round(), np.abs(z[3:])], atol=1e-6)


def test_arrays_start_at_zero_on_a_cache_line():
    for n in range(1, 9):
        array = lanes.empty(n, 2)
        assert array.shape == (n, 2, WIDTH) and not array.any() and array.ctypes.data % 64 == 0


def test_arithmetic_is_lane_by_lane():
    (x, y), out = np.random.default_rng(0).normal(size=(2, 1, WIDTH)).astype(np.float32), lanes.empty(2, 3)
    assert arithmetic(x, y, out) == pytest.approx(x.sum(), abs=1e-5)
    expected = [x + y, 2 - x, x * y / 3, np.maximum(x, y), np.minimum(x, 0.5), 7 + y]
    np.testing.assert_allclose(out.reshape(6, 1, WIDTH), expected, rtol=1e-6)


def test_exp_and_log_have_single_precision_and_exp_saturates():
    x = np.linspace(-60, 60, 500 * WIDTH, dtype=np.float32).reshape(-1, WIDTH)
    positive, out = np.exp(x), lanes.empty(2, len(x))
    exp_and_log(x, positive, out)
    np.testing.assert_allclose(out[0], np.exp(x.clip(-40, 40), dtype=float), rtol=3e-6)
    np.testing.assert_allclose(out[1], np.log(positive, dtype=float), rtol=3e-7, atol=3e-7)


@given(st.integers(0, 9), st.integers(-3, WIDTH + 3))
def test_take_and_give_touch_only_their_count(start, count):
    vector, taken, given, n = np.arange(50.0) + 1, lanes.empty(1), np.zeros(50), min(max(count, 0), WIDTH)
    take_and_give(vector, start, count, taken, given)
    assert taken[0].tolist() == [*vector[start : start + n], *[-1] * (WIDTH - n)]
    assert given.tolist() == [*[0] * start, *vector[start : start + n], *[0] * (50 - start - n)]


@pytest.mark.parametrize(("n_seats", "count"), [(1, 1), (16, 16), (16, 5)])
def test_each_seat_has_its_own_numbers(n_seats, count):
    x, numbers = np.arange(WIDTH, dtype=np.float32)[None], np.arange(40.0)
    out, collected, scaled = lanes.empty(2), np.ones(40), np.ones(40)
    by_seat(tuple(range(n_seats)), count, x, numbers, out, collected, scaled)
    sums = x.reshape(-1, n_seats).sum(axis=0)
    np.testing.assert_array_equal(out, [np.resize(sums, WIDTH), np.resize(numbers[3 : 3 + n_seats], WIDTH)])
    np.testing.assert_array_equal(collected - 1, np.pad(sums, (3, 37 - n_seats)))
    np.testing.assert_array_equal(scaled - 1, np.pad(2 * numbers[3 : 3 + count], (1, 39 - count)))
