"""One modality's images in each form that a fold may choose or weigh, and then as the final model took them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mindread.brain.cohort.anatomy import Anatomy
from mindread.brain.cohort.columns import ImageSet
from mindread.brain.images.inner_products import InnerProducts, gram
from mindread.brain.images.modality import Images, Modality
from mindread.brain.images.preparation import Preparation, as_correlations
from mindread.brain.images.tiles import Tiles
from mindread.brain.maps.cluster_inference import Search
from mindread.brain.options import Options
from mindread.brain.spaces import Edges
from mindread.decoding.fits import Lesson
from mindread.decoding.modalities import Gram
from mindread.decoding.tangent import Tangent
from mindread.decoding.weighing import Choice, Regions
from mindread.runtime.errors import MindreadError

_MOST_BYTES = 4e9  # for the regions' kernels, or the matrices of the tangent space
_LARGEST_Z = 20  # tanh is 1 in double precision from here on


class Settled(NamedTuple):
    modality: Modality
    values: Images
    kernel: np.ndarray
    rivals: list[Search]  # the widths that were not chosen, which the tests must allow for
    shares: pd.DataFrame | None  # by the atlas's numbers


def check_options(anatomies: list[Anatomy], n_rows: int, options: Options) -> None:
    """Refuse what cannot be done, before any image is read."""
    connectomes = [each.space for each in anatomies if isinstance(each.space, Edges)]
    if options.tangent and not connectomes:
        raise MindreadError("--tangent applies to connectomes, and none of the --images is one. Leave it out.")
    for space in connectomes if options.tangent else ():
        if space.directed or space.is_covariance:
            raise MindreadError("--tangent takes time series, or symmetric matrices of r or z. Convert these to r.")
        _check_size(3 * n_rows * space.n_regions**2, "--tangent")
    for anatomy in anatomies:
        if options.smoothing and (len(connectomes) == len(anatomies) or not isinstance(anatomy.space, Edges)):
            Preparation(max(options.smoothing)).on(anatomy.space)
        if options.by_region:
            if anatomy.atlas is None:
                raise MindreadError("--by-region needs an --atlas. That of a connectome must give its networks.")
            n_regions = len(np.unique(anatomy.atlas.numbers[anatomy.mask]))
            _check_size(
                n_regions * max(len(options.smoothing), 1) * n_rows**2, f"--by-region, with {n_regions:,} regions,"
            )


def _check_size(n_numbers: int, what: str) -> None:
    if 8 * n_numbers > _MOST_BYTES:
        raise MindreadError(
            f"{what} would need {8e-9 * n_numbers:.1f} GB, and the limit is {_MOST_BYTES / 1e9:.0f}. Use fewer regions "
            "or rows."
        )


@dataclass
class Candidates:
    """There are `tiles` and a kernel for each of the `preparations`. The `stack` keeps the tiles open."""

    images: ImageSet
    anatomy: Anatomy
    options: Options
    stack: ExitStack
    threads: int

    def __post_init__(self) -> None:
        space, mask, atlas = self.anatomy
        widths = [] if isinstance(space, Edges) else self.options.smoothing
        self.preparations = [Preparation(width) for width in widths] or [Preparation()]
        self.numbers, self.codes = np.empty(0, int), None
        if self.options.by_region and atlas:
            self.numbers = np.unique(atlas.numbers[mask])
            self.codes = np.searchsorted(self.numbers, atlas.numbers).clip(max=len(self.numbers) - 1).astype(np.int32)
        self.tiles = self._read(self.preparations)
        self.kernels = [self._gram(tiles) for tiles in self.tiles]
        self.forms = [Gram(k.matrix) if k.regions is None else Regions(k.matrix, k.regions) for k in self.kernels]
        if self.options.tangent and isinstance(space, Edges):
            self.forms = [self._tangent(space)]

    @property
    def gram(self) -> Gram:
        """What `cross_validate` takes."""
        if len(self.forms) == 1:
            return self.forms[0]
        return Choice(
            self.forms[0].matrix, tuple(each if isinstance(each, Regions) else each.matrix for each in self.forms)
        )

    @property
    def plain(self) -> np.ndarray:
        """The least smoothed kernel, which is 0 for those with no image."""
        return self.kernels[0].matrix if self.images.present.all() else np.nan_to_num(self.kernels[0].matrix)

    @property
    def values(self) -> Images:
        return Images(self.tiles[0], self.images.present)

    def settle(self, modality: Modality, learned: Mapping[str, Lesson]) -> Settled:
        """The `modality` with the mask and the preparation of the final model."""
        at = int(learned["choice"].final) if "choice" in learned else 0
        preparation, tiles, kernel, form = self.preparations[at], self.tiles[at], self.kernels[at], self.forms[at]
        if "whitening" in learned:
            preparation = replace(preparation, whitening=learned["whitening"].final)
            (tiles,) = self._read([preparation])
            kernel = self._gram(tiles)
        modality = replace(modality, positions=kernel.mask, n_missing=kernel.n_missing, preparation=preparation)
        if "choice" in learned:
            counts = np.bincount(learned["choice"].folds.astype(int), minlength=len(self.preparations))
            modality = replace(modality, choices=tuple((counts / counts.sum()).tolist()))
        present, space = self.images.present, self.anatomy.space
        values = Images(tiles, present)
        rivals = [Search(space, k.mask, Images(t, present)) for t, k in zip(self.tiles, self.kernels, strict=True)]
        del rivals[at]
        if not isinstance(form, Regions) or self.codes is None:
            return Settled(modality, values, kernel.matrix, rivals, None)
        weights = learned["weights"].final
        values = values.scaled(kernel.mask, weights[self.codes[kernel.mask]] ** -0.5)
        return Settled(modality, values, form.weighted(weights), rivals, self._shares(learned))

    def _shares(self, learned: Mapping[str, Lesson]) -> pd.DataFrame:
        shares = learned["shares"]
        columns = {
            "share": shares.final,
            "share_sd": shares.folds.std(axis=0),
            "share_stability": (learned["weights"].folds > 1.05).mean(axis=0),
            "mean_rank": pd.DataFrame(-shares.folds).rank(axis=1).mean().to_numpy(),
        }
        return pd.DataFrame(columns, self.numbers)

    def _read(self, preparations: list[Preparation]) -> list[Tiles]:
        functions = [each.on(self.anatomy.space) for each in preparations]
        return self.stack.enter_context(self.images.prepared(self.anatomy.mask, self.threads, functions))

    def _gram(self, tiles: Tiles) -> InnerProducts:
        """Among all the rows. Those with no image are NaN or, in a region's kernel, 0."""
        kernel, present = gram(tiles, self.codes), self.images.present
        regions = None if kernel.regions is None else _spread(kernel.regions, present, 0)
        return kernel._replace(matrix=_spread(kernel.matrix, present, np.nan), regions=regions)

    def _tangent(self, space: Edges) -> Tangent:
        edges = np.zeros((self.tiles[0].n_rows, space.size))
        for tile in self.tiles[0].map(lambda tile: tile, "Gathering connectomes"):
            edges[np.ix_(tile.rows, tile.positions)] = tile.values
        largest = np.abs(edges[np.isfinite(edges)]).max()
        if largest > _LARGEST_Z:
            raise MindreadError(f"--tangent takes correlations, but an edge is {largest:.3g}. Leave it out.")
        fisher = bool(space.from_series or largest > 1 + 1e-6)
        self.preparations = [Preparation(fisher=fisher)]
        return Tangent.of(self.kernels[0].matrix, as_correlations(edges, space, fisher))


def _spread(kernels: np.ndarray, present: np.ndarray, elsewhere: float) -> np.ndarray:
    if present.all():
        return kernels
    whole = np.full((*kernels.shape[:-2], len(present), len(present)), elsewhere, float)
    whole[..., np.flatnonzero(present)[:, None], np.flatnonzero(present)] = kernels
    return whole
