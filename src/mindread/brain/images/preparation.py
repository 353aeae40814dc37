"""What may be done to each image as it is read, in training and again for new people."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mindread.brain.spaces import Edges, Space
from mindread.decoding.tangent import in_tangent_space, shrunk
from mindread.runtime.errors import MindreadError

type Prepare = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Preparation:
    """A width of smoothing in millimetres or, for a connectome, the `whitening` of its tangent space."""

    smoothing: float = 0.0
    whitening: np.ndarray | None = None
    fisher: bool = False  # whether the edges are Fisher's z, and not r

    def on(self, space: Space) -> Prepare | None:
        """A function of one flat image, or None if there is nothing to do."""
        if self.smoothing:
            try:
                return _around_holes(space.blur(self.smoothing))
            except ValueError as error:
                raise MindreadError(f"--smoothing cannot be applied to {space}: {error}.") from None
        if (whitening := self.whitening) is None:
            return None
        assert isinstance(space, Edges)

        def project(values: np.ndarray) -> np.ndarray:
            if np.isnan(values).mean() > 0.25:
                return values  # to be refused for its holes
            return in_tangent_space(shrunk(as_correlations(values, space, self.fisher)), whitening)

        return project


def as_correlations(edges: np.ndarray, space: Edges, fisher: bool) -> np.ndarray:
    """Whole matrices. A missing edge is 0."""
    edges = edges.astype(float)
    return space.matrix(np.nan_to_num(np.tanh(edges) if fisher else edges), 1)


def _around_holes(blur: Prepare) -> Prepare:
    """A NaN stays where it is, and its neighbours are smoothed among themselves."""

    def smooth(values: np.ndarray) -> np.ndarray:
        finite = np.isfinite(values)
        if finite.all():
            return blur(values)
        cover = blur(finite.astype(values.dtype))
        return np.divide(blur(np.where(finite, values, 0)), cover, out=np.full_like(values, np.nan), where=finite)

    return smooth
