"""What the sampler needs to know of a posterior."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np


class Target(Protocol):
    variance: np.ndarray
    """Of each coordinate under the prior, and 0 for one that is fixed."""
    pools: np.ndarray
    """Numbers from 0. Coordinates with the same number are exchangeable, and share a mass."""
    first_latent: int
    """From here on, coordinates are many, free, about standard normal and quick to cross: those of single people."""
    n_observations: int
    seconds_per_gradient: float
    """A rough guess, which shares out the work. It changes the draws, but not their distribution."""

    @property
    def guide(self) -> "Target | None":
        """A cheaper posterior that is nearly the same, with the same routines. Trajectories follow its gradient."""

    def compiled(self) -> tuple[Any, Any, Any, Any]:
        """Three compiled routines, and a `model` for one thread to pass to them.

        - `log_density(model, θ, power, gradient)` returns the log prior and the log likelihood and, unless `gradient`
          is empty, fills it for log prior + power · log likelihood.
        - `propose(model, θ, rng)` changes θ in place, and returns log q(old | new) − log q(new | old).
        - `refresh(model, θ, rng)` makes any move that keeps the prior invariant and the likelihood unchanged.
        """

    def draw_from_prior(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """(n, coordinate)"""

    def monitor(self, draws: np.ndarray) -> Iterator[np.ndarray]:
        """Blocks (draw, quantity) by which to judge the convergence of `draws` (draw, coordinate), slowest first."""
