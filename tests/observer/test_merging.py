import numpy as np
import pytest

from mindread.observer.batch import Batch
from mindread.observer.merging import merge
from mindread.observer.tasks import resolve_task


@pytest.mark.parametrize("task", ["categorisation", "preference"])
def test_merged_choices_keep_each_persons_sums_of_a_smooth_function(task):
    rng, task, n = np.random.default_rng(0), resolve_task(task), 120_000
    stimuli = rng.uniform(-0.5, 0.5, (n, task.n_stimuli, 1))
    batch = Batch(task, stimuli, rng.integers(2, size=n), {}, unit=rng.integers(2, size=n))
    fewer = merge(batch)

    def sums(it):
        values = np.cos(9 * it.stimuli[:, 0, 0] - 4 * it.stimuli[:, -1, 0] ** 2)
        return np.bincount(2 * it.unit + it.response, it.weight * values)

    assert len(fewer.stimuli) < n / 5
    assert fewer.weight.min() > 0
    np.testing.assert_allclose(
        sums(fewer), sums(batch), atol=n / 4 * (13 / 32) ** 5 / 120 / 16
    )  # Chebyshev's remainder


def test_few_trials_are_left_alone():
    rng = np.random.default_rng(0)
    batch = Batch(resolve_task("preference"), rng.uniform(-0.5, 0.5, (3000, 2, 1)), rng.integers(2, size=3000), {})
    assert merge(batch) is batch
