"""The step size and the masses."""

import math

import numpy as np

from mindread.runtime.jit import inner
from mindread.sampling.state import GRADIENT_SQUARE, POSITION, SQUARE, Chain
from mindread.sampling.target import Target

TARGET_ACCEPTANCE = 0.75


@inner
def adapt(chain: Chain, rung: int, rate: float, acceptance: float, gradient: np.ndarray) -> None:
    """Move a rung's step towards the target acceptance, and add its position and gradient to the sums."""
    chain.step[rung] *= math.exp(rate * (acceptance - TARGET_ACCEPTANCE))
    for at in range(len(gradient)):
        chain.sums[rung, POSITION, at] += chain.position[rung, at]
        chain.sums[rung, SQUARE, at] += chain.position[rung, at] ** 2
        chain.sums[rung, GRADIENT_SQUARE, at] += gradient[at] ** 2


def masses(target: Target, means: np.ndarray, old_scale: np.ndarray) -> tuple[np.ndarray, float, float]:
    """From a chain's mean sums: the new `scale`, the factor on the step that suits it, and the time to cross one SD.

    The inverse mass var(θ)^¼ / var(∇)^¾ leans towards the stiffest of a pool, since that one limits the step.
    """
    is_free, sizes = target.variance > 0, np.bincount(target.pools)
    if not is_free.any():
        return old_scale, 1.0, 0.0
    pools, prior_variance, scale = target.pools[is_free], target.variance[is_free], np.zeros_like(old_scale)
    pooled = np.array([np.bincount(target.pools, mean) / sizes for mean in means])[:, pools]
    variance = np.maximum(pooled[SQUARE] - pooled[POSITION] ** 2, 1e-6 * prior_variance)
    stiffness = pooled[GRADIENT_SQUARE] + 1e-3 / prior_variance
    scale[is_free] = variance**0.125 / stiffness**0.375
    growth = np.sqrt((old_scale[is_free] ** 2 @ stiffness) / (scale[is_free] ** 2 @ stiffness))
    # Each pool counts once, however many people there are.
    return scale, growth, np.exp(np.average(np.log(np.sqrt(variance) / scale[is_free]), weights=1 / sizes[pools]))
