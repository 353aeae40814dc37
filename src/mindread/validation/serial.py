"""Rows that are a time series, whose neighbours cannot be permuted apart: finding them, and what to do instead."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import helmert

_SURE = 5.0  # standard errors
_PLAIN = 1 / 3  # two rows in three; the order in which a study recruits people gives less, and fMRI gives more
_FEWEST_PAIRS, _MOST_PAIRS = 20, 1000
_ROWS_A_DEGREE, _MOST_DEGREES = 10, 3


def stretches(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A code for each run of consecutive rows with one label and one group."""
    return np.concatenate([[0], np.cumsum((np.diff(y) != 0) | (np.diff(groups) != 0))])


def neighbours_are_alike(stretch: np.ndarray, distance: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> bool:
    """Whether a row is nearer to the next than to one half its stretch away, as it is not in an arbitrary order.

    `distance` gives the squared distances between two lists of rows. The test is of signs, so outliers do not sway it.
    """
    rows = np.arange(len(stretch))
    length = np.bincount(stretch)[stretch]
    first = np.searchsorted(stretch, stretch)
    far = first + (rows - first + np.maximum(length // 2, 2)) % length
    usable = np.flatnonzero((rows + 1 < first + length) & (np.abs(far - rows) > 1))
    usable = usable[:: len(usable) // _MOST_PAIRS + 1]
    if len(usable) < _FEWEST_PAIRS:
        return False
    signs = np.sign(np.nan_to_num(distance(usable, far[usable]) - distance(usable, usable + 1)))
    return bool(signs.sum() > _SURE * np.sqrt(np.count_nonzero(signs)) and signs.mean() > _PLAIN)


def surrogates(runs: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Series that are as likely as these runs' scores, however they drift, so long as the runs are alike in that.

    How the runs depart from their common course is mixed among them by a random rotation,
    which moves nothing in time. The common course is shifted only if that leaves too little to test, as when every
    run has the same stimuli.
    """
    length = max(map(len, runs))
    series = np.array([np.pad(run, (0, length - len(run)), mode="symmetric") for run in runs])
    common, contrasts = series.mean(axis=0), helmert(len(runs))
    departures = contrasts @ series
    if len(runs) > 1:
        # QR gives a uniform rotation once its signs are fixed. Only the part in the departures' span is needed.
        triangle = np.linalg.qr(departures, mode="r")
        rotation, signs = np.linalg.qr(rng.normal(size=(len(departures), len(triangle))))
        departures = rotation * np.sign(signs.diagonal()) @ triangle
    if len(runs) < 3 or np.var(common - _trend(common)) > np.mean(departures**2):
        common = _shifted(common, rng)
    mixed = common + contrasts.T @ departures
    return [new[: len(run)] for new, run in zip(mixed, runs, strict=True)]


def _shifted(series: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The series' own slow trend, plus a random stretch of the rest run forwards and then backwards.

    Scanners drift too, so a trend that moved would lose an agreement that is no finding. And wrapping the series round
    would put a jump in it: labels that are rougher than the true ones are beaten too often.
    """
    n, trend = len(series), _trend(series)
    rest = series - trend
    moved = np.roll(np.concatenate([rest, rest[::-1]]), rng.integers(2 * n))[:n]
    moved -= _trend(moved)
    return trend + moved * np.linalg.norm(rest) / (np.linalg.norm(moved) or 1)


def _trend(series: np.ndarray) -> np.ndarray:
    powers = np.vander(np.linspace(-1, 1, len(series)), min(len(series) // _ROWS_A_DEGREE, _MOST_DEGREES) + 1)
    return powers @ np.linalg.lstsq(powers, series)[0]
