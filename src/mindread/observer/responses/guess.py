"""An estimate that is given in a lapse, in the model's units.

It is uniform over the bounds, except that on a line 2% of guesses fall outside them, in tails so long that no slip of
the hand is impossible.
"""

import numpy as np

_OUTSIDE, _TAIL = 0.02, 0.25


def guess_density(responses: np.ndarray, is_circular: bool) -> np.ndarray:
    if is_circular:
        return np.ones_like(responses)
    beyond = np.abs(responses) - 0.5
    return np.where(beyond > 1e-9, _OUTSIDE / 2 * _TAIL / (_TAIL + np.abs(beyond)) ** 2, 1 - _OUTSIDE)


def guess_below(responses: np.ndarray) -> np.ndarray:
    """The distribution function on a line."""
    beyond = np.maximum(np.abs(responses) - 0.5, 0)
    return (
        0.5 + (1 - _OUTSIDE) * responses.clip(-0.5, 0.5) + np.sign(responses) * _OUTSIDE / 2 * beyond / (_TAIL + beyond)
    )


def random_guesses(chances: np.ndarray, is_circular: bool) -> np.ndarray:
    """From uniform chances. None is more than 5 ranges outside the bounds."""
    if is_circular:
        return chances - 0.5
    into_tail = ((np.abs(chances - 0.5) - (1 - _OUTSIDE) / 2) / (_OUTSIDE / 2)).clip(0, 0.95)
    return ((chances - 0.5) / (1 - _OUTSIDE)).clip(-0.5, 0.5) + np.sign(chances - 0.5) * _TAIL * into_tail / (
        1 - into_tail
    )
