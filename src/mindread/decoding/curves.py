"""A quantity's curve: a natural cubic spline, as columns that bend a straight line."""

import numpy as np

_FEWEST_ROWS, _MOST_KNOTS = 30, 7
_ROWS_A_BEND = 15


def most_bends(n_rows: int, n_quantities: int) -> int:
    """How many columns each quantity may add. Each costs the study a row, so they shrink with the sample."""
    if n_rows < _FEWEST_ROWS:
        return 0
    return min(round(n_rows**0.25) - 1, _MOST_KNOTS - 2, n_rows // (_ROWS_A_BEND * max(n_quantities, 1)))


def place_knots(values: np.ndarray, n_bends: int) -> list[float]:
    """The least value, the knots at evenly spaced quantiles, and the greatest value. Empty for a straight line."""
    distinct = np.unique(values)
    if len(distinct) <= n_bends + 2:
        knots = distinct
    else:
        knots = np.unique(np.quantile(values, np.linspace(0.04, 0.96, n_bends + 2)))
    return [float(distinct[0]), *knots.tolist(), float(distinct[-1])] if len(knots) > 2 else []


def bends(values: np.ndarray, knots: list[float]) -> np.ndarray:
    """(row, bend): for each inner knot, the spline that is 1 there and 0 at the others.

    It runs straight from the outer knots to the ends of the training range, and level beyond. So for a new cohort
    outside that range only the overall slope goes on, and the ends cannot swing.
    """
    if not knots:
        return np.empty((len(values), 0))
    from scipy.interpolate import CubicSpline

    least, *inner, greatest = knots
    spline = CubicSpline(inner, np.eye(len(inner))[:, 1:-1], bc_type="natural")
    inside = np.clip(values, inner[0], inner[-1])
    return spline(inside) + spline(inside, 1) * (np.clip(values, least, greatest) - inside)[:, None]
