"""Numbers as text, to as many digits as their intervals need."""

import math
from collections.abc import Sequence

import pandas as pd


def number(value: float, width: float = math.nan) -> str:
    """To about a hundredth of `width`, which is that of its interval, and without one to three figures."""
    if math.isnan(value):
        return "–"
    is_measured = 0 < width < math.inf and width > 1e-14 * abs(value)
    place = math.floor(math.log10(width / 3)) - 1 if is_measured else math.floor(math.log10(abs(value) or 1)) - 2
    if place > 12 or place < -9:
        text = f"{value:.{max(0, math.floor(math.log10(abs(value) or 10**place)) - place)}e}"
    else:
        text = f"{round(value, max(0, -place)) + 0.0:.{max(0, -place)}f}"
    return text.replace("-", "−")


def width_of(lower: float, upper: float) -> float:
    """The width that sets an interval's digits. A positive end never prints as 0."""
    return (
        min(upper - lower, 30 * lower) if lower > 0 else min(upper - lower, -30 * upper) if upper < 0 else upper - lower
    )


def as_text(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """A table with these columns as text, in each row to the digits that its `lower` and `upper` need."""
    widths = list(map(width_of, table["lower"], table["upper"]))
    table = table.assign(**{name: list(map(number, table[name], widths)) for name in columns})
    if "prior_lower" in table:
        widths = list(map(width_of, table["prior_lower"], table["prior_upper"]))
        table = table.assign(**{it: list(map(number, table[it], widths)) for it in ("prior_lower", "prior_upper")})
    if "probability" in table:
        table = table.assign(probability=["–" if math.isnan(it) else f"{it:.2f}" for it in table["probability"]])
    return table
