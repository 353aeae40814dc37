"""The one look of every figure. It needs no pyplot, and leaves the user's settings and backend as they were."""

import inspect
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from numbers import Integral, Real
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any, TypeAliasType, Union, get_args, get_origin

import matplotlib as mpl
import matplotlib.style
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError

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

# What to give, by the name of a parameter's class or, for a table, of the parameter.
_WANTED = {
    "BrainResult": "the result of mr.classify or mr.regress",
    "Fit": "the result of mr.fit",
    "Trials": "trials from mr.read_trials",
    "Observer": "an mr.Observer",
    "comparison": "the table from mr.compare",
    "plan": "the table from mr.plan",
    "DataFrame": "the table that its help describes",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
}
_NUMBERS: dict[type, type] = {int: Integral, float: Real}

# Matplotlib has one set of settings for all threads. Of two that drew at once, the last would restore ours.
_drawing = threading.RLock()


@contextmanager
def style() -> Iterator[None]:
    """Draw in our style, whatever the user's own, inside this block."""
    with _drawing, mpl.style.context(["default", _SETTINGS]):
        yield


def styled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run a function that makes a figure or a report inside `style`, if its arguments are as they are annotated.

    The function is also `explained`.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> R:
        named = dict(zip(signature.parameters, arguments, strict=False)) | options
        given = [(signature.parameters[name], value) for name, value in named.items() if name in signature.parameters]
        for parameter, value in given:
            if not _fits(parameter, value):
                raise _wrong(function, parameter, _describe(value), _advice(value))
        try:
            with style():
                return function(*arguments, **options)
        except KeyError as error:
            for parameter, value in given:
                if hasattr(value, "columns") and (column := str(error.args[0])) not in value.columns:
                    raise _wrong(function, parameter, f'a table with no column "{column}"') from error
            raise

    return explained(run)


def _classes(annotation: Any) -> list[Any]:
    """What it allows, through any aliases and unions."""
    if isinstance(annotation, TypeAliasType):
        return _classes(annotation.__value__)
    if get_origin(annotation) in (Union, UnionType):  # one class from Python 3.14
        return [kind for member in get_args(annotation) for kind in _classes(member)]
    return [annotation]


def _fits(parameter: inspect.Parameter, value: Any) -> bool:
    """Only plain classes, and unions of them, are checked."""
    if value is None and parameter.default is not parameter.empty:
        return True
    return any(
        kind in (Any, parameter.empty) or not isinstance(kind, type) or isinstance(value, _NUMBERS.get(kind, kind))
        for kind in _classes(parameter.annotation)
    )


def _wrong(function: Callable[..., Any], parameter: inspect.Parameter, given: str, advice: str = "") -> MindreadError:
    names = [getattr(kind, "__name__", "") for kind in _classes(parameter.annotation) if kind is not NoneType]
    if names == ["DataFrame"] and parameter.name in _WANTED:
        names = [parameter.name]
    wanted = " or ".join(_WANTED.get(name, f"a {name}") for name in names)
    return MindreadError(f"{function.__name__} was given {given} as `{parameter.name}`. Give {wanted}.{advice}")


def _describe(value: Any) -> str:
    if value is None:
        return "None"
    if isinstance(value, type):
        return f"the class {value.__name__}"
    name = type(value).__name__.replace("ndarray", "array")
    return f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}"


def _advice(value: Any) -> str:
    if isinstance(value, str | PurePath):
        return " To open a saved result, use mr.load."
    if type(value).__name__ == "Study":
        return " A Study, from cross_validate, has no figures: print it, or use its scores and predictions."
    return ""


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
        with _drawing, mpl.rc_context(_SETTINGS):
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Notebooks show figures by themselves only once pyplot has been used."""
        return png(self, dpi=100)


class _PlainLogFormatter(LogFormatter):
    """0.01 and 100, where Matplotlib would write a formula."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""
