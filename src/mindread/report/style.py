"""The one look of every figure. It needs no pyplot, and leaves the user's settings and backend as they were."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import matplotlib.style
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

# Okabe and Ito's palette for colour-blind readers, with its yellow, which is faint on white, last.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442"]
INK = "#1f2933"
GREY = "#8794a1"
DIVERGING = "RdBu_r"
SEQUENTIAL = "viridis"

# For labels in scripts that Matplotlib's own font lacks, where one of these is installed.
_WIDE_FONTS = {"Arial Unicode MS", "Malgun Gothic", "Microsoft YaHei", "Noto Sans CJK JP", "WenQuanYi Zen Hei"}

_SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "font.family": ["DejaVu Sans", *sorted(_WIDE_FONTS.intersection(get_font_names()))],
    "font.size": 10,
    "grid.color": "#e4e8ec",
    "image.cmap": SEQUENTIAL,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "pdf.fonttype": 42,  # text that journals can edit
    "text.usetex": False,
    "text.color": INK,
    "text.parse_math": False,  # a label such as "$5 or $10" is not a formula
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in (("color", GREY), ("labelcolor", INK))},
    **{f"{axis}tick.labelsize": 9 for axis in "xy"},
}

_P = ParamSpec("_P")
_R = TypeVar("_R")


def style() -> AbstractContextManager:
    """Draw in our style, whatever the user's own, inside this block."""
    return mpl.style.context(["default", _SETTINGS])


def styled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Run a function that makes a figure inside `style`."""

    @wraps(function)
    def run(*arguments: _P.args, **options: _P.kwargs) -> _R:
        with style():
            return function(*arguments, **options)

    return run


def new_figure(width: float = 8, height: float = 4) -> Figure:
    """An empty figure of this size in inches. A report's column is about 9 wide."""
    return _StyledFigure(figsize=(width, height), layout="constrained")


def png(figure: Figure, dpi: int = 160) -> bytes:
    buffer = io.BytesIO()
    with style():
        figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()


class _StyledFigure(Figure):
    """Ticks are made when a figure is drawn, which may be long after the function that built it has returned."""

    def draw(self, renderer: Any) -> None:
        for axis in (axis for axes in self.axes for axis in (axes.xaxis, axes.yaxis)):
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter(_PlainLogFormatter())
            if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                axis.set_minor_formatter(_PlainLogFormatter())
        with mpl.rc_context(_SETTINGS):
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Notebooks show figures by themselves only once pyplot has been used."""
        return png(self, dpi=100)


class _PlainLogFormatter(LogFormatter):
    """0.01 and 100, where Matplotlib would write a formula."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""
