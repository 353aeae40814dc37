"""One pass over the voxels gives the mask and the matrix of inner products between people."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mindread.brain.images.reading import Scan
from mindread.brain.images.tiles import Tile, Tiles
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import thread_map

_MOST_MISSING = 0.25  # of the mask; slices lost at the edge of the field of view cost a few per cent
_MANY_ROWS, _BAND = 1500, 256  # past the first, a product is too large to make whole, so threads share it in bands


class InnerProducts(NamedTuple):
    """`matrix` is (X − x̄)(X − x̄)ᵀ over the positions in `mask`, which are finite in everyone and not constant.

    `n_missing` counts the positions that are lost to the mask by being NaN or infinite in some people, not all.
    `regions` (region, row, row) has the same over each region's part of the mask.
    """

    matrix: np.ndarray
    mask: np.ndarray
    n_missing: int
    regions: np.ndarray | None = None


def gram(tiles: Tiles, codes: np.ndarray | None = None) -> InnerProducts:
    """`codes` give the region of each position of the space, counted from 0."""
    n = tiles.n_rows
    kernels, losses = np.zeros((1 if codes is None else codes.max() + 1, n, n)), np.zeros(n)
    kept, n_missing, n_usual = [np.empty(0, np.int32)], 0, 0
    for rows, positions, parts, missing, usual, lost in tiles.map(partial(_tile_gram, n, codes), "Comparing images"):
        for code, part in parts.items():
            if len(rows) <= _MANY_ROWS:
                kernels[code][np.s_[:] if len(rows) == n else np.ix_(rows, rows)] += part
            else:
                bands = [slice(start, start + _BAND) for start in reversed(range(0, len(rows), _BAND))]
                thread_map(partial(_add_band, kernels[code], rows, part), bands, tiles.threads)
        losses[rows] += lost
        kept.append(positions)
        n_missing += missing
        n_usual += usual
    refuse_holes(tiles.scans, losses / max(n_usual, 1))
    mask = np.sort(np.concatenate(kept))
    if not len(mask):
        raise MindreadError(
            f"None of the {tiles.space.unit} is finite in every image and differs between them. "
            "Check the images and the mask."
        )
    for row in range(n) if n > _MANY_ROWS else ():
        kernels[:, :row, row] = kernels[:, row, :row]
    kernels -= kernels.mean(axis=1, keepdims=True)
    kernels -= kernels.mean(axis=2, keepdims=True)
    return (
        InnerProducts(kernels[0], mask, n_missing)
        if codes is None
        else InnerProducts(kernels.sum(axis=0), mask, n_missing, kernels)
    )


def _tile_gram(
    n: int, codes: np.ndarray | None, tile: Tile
) -> tuple[np.ndarray, np.ndarray, dict, int, int, np.ndarray]:
    """Each region's product or, for many rows, the values to make it from.

    Beside it, count what each row's NaNs cost of the usual positions: those that most people have.
    """
    rows, positions, values = tile
    start = 0.0 if len(rows) < n else np.nan  # rows that are not listed are zero; NaN is ignored by fmax and fmin
    varies = np.fmax.reduce(values, axis=0, initial=start) > np.fmin.reduce(values, axis=0, initial=start)
    with np.errstate(invalid="ignore"):
        sums = values.sum(axis=0)
    finite = np.isfinite(sums)
    holes = ~np.isfinite(values[:, varies & ~finite])
    usual = holes.sum(axis=0) < n / 2
    keep = varies & finite
    values = values if keep.all() else values.compress(keep, axis=1)
    if len(rows) == n:  # where someone is zero the mean is within √n deviations of zero, and no precision is at stake
        values -= sums[keep] / n
    parts = {0: values} if keep.any() else {}
    if codes is not None:
        own = codes[positions[keep]]
        parts = {code: values.compress(own == code, axis=1) for code in np.unique(own).tolist()}
    if len(rows) <= _MANY_ROWS:
        parts = {code: part @ part.T for code, part in parts.items()}
    return rows, positions[keep], parts, len(usual), keep.sum() + usual.sum(), holes[:, usual].sum(axis=1)


def _add_band(kernel: np.ndarray, rows: np.ndarray, values: np.ndarray, band: slice) -> None:
    """Add the products of some rows with those before them, and with each other."""
    before = slice(band.stop)
    kernel[(band, before) if len(rows) == len(kernel) else np.ix_(rows[band], rows[before])] += (
        values[band] @ values[before].T
    )


def refuse_holes(scans: Sequence[Scan], shares: np.ndarray) -> None:
    """Refuse the image that lacks the largest share of the mask, if that is more than a sound image does."""
    worst = int(shares.argmax())
    if shares[worst] > _MOST_MISSING:
        raise MindreadError(
            f"{scans[worst]} is NaN in {shares[worst]:.0%} of the mask. "
            "Replace it, leave it out, or give a --mask of what every image covers."
        )


def refuse_copies(contents: Sequence[Hashable], names: Sequence[object], what: str, groups: np.ndarray | None) -> None:
    """The same data in two folds would be tested on after being trained on, under whatever name they are filed."""
    first_with: dict[Hashable, int] = {}
    for row, content in enumerate(contents):
        first = first_with.setdefault(content, row)
        if first != row and (groups is None or groups[first] != groups[row]):
            raise MindreadError(
                f"{names[row]} {what} as {names[first]}, so it would be both trained and tested on. "
                "Correct the table, or leave one of them out."
            )
