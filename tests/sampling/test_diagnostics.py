import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from mindread.sampling.diagnostics import diagnose, tail_ess


@given(st.floats(0, 0.9), st.floats(0, 0.3), st.integers(300, 700), st.booleans(), st.integers(0, 99))
def test_matches_arviz(memory, offset, n_draws, has_ties, seed):
    rng = np.random.default_rng(seed)
    draws = (
        lfilter([1], [1, -memory], rng.standard_t(3, (4, n_draws, 3)), axis=1) + offset * np.arange(4)[:, None, None]
    )
    draws = np.round(draws) if has_ties else draws
    rhat, ess = diagnose(draws)
    np.testing.assert_allclose(rhat, array_stats.rhat(draws, chain_axis=0, draw_axis=1), rtol=1e-3)
    np.testing.assert_allclose(ess, array_stats.ess(draws, chain_axis=0, draw_axis=1), rtol=0.04)


def test_constants_pass_and_broken_or_stuck_chains_do_not():
    draws = np.random.default_rng(0).normal(size=(4, 100, 3))
    draws[..., 0], draws[0, 5, 1], draws[..., 2] = 7, np.nan, np.arange(4)[:, None]
    rhat, ess = diagnose(draws)
    assert (rhat[0], ess[0]) == (1, np.inf)
    assert rhat[1:].min() > 10
    assert ess[1:] == pytest.approx(0, abs=5)


@given(st.floats(0, 0.9), st.integers(300, 700), st.integers(0, 99))
def test_tail_ess_matches_arviz(memory, n_draws, seed):
    draws = lfilter([1], [1, -memory], np.random.default_rng(seed).standard_t(3, (4, n_draws, 3)), axis=1)
    expected = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(tail_ess(draws), expected, rtol=0.06)
