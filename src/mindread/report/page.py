"""The report of an analysis: one HTML page that needs no other file and no network. Only a viewer has a script."""

import base64
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import escape

from mindread.files.endings import check_ending
from mindread.files.seal import Seal
from mindread.report.style import png

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SEAL = Seal(b"\n<!-- mindread sha256 ", b" -->\n", unsealed_mark=b"<footer>Made by mindread ")


class Highlight(NamedTuple):
    """A headline number: Highlight("0.76", "AUC", "95% interval 0.73 to 0.79")."""

    value: str
    name: str
    detail: str = ""


class Panel(NamedTuple):
    title: str
    figure: "Figure"
    caption: str


class Viewer(NamedTuple):
    """A volume to move through. `data` is what templates/viewer.js reads."""

    title: str
    data: Mapping[str, Any]
    caption: str


class Listing(NamedTuple):
    """A table. The frame's index is not shown."""

    title: str
    frame: pd.DataFrame
    caption: str


class Check(NamedTuple):
    """`passed` is None for something that the reader should know, but that neither passes nor fails."""

    name: str
    passed: bool | None
    text: str


@dataclass(frozen=True, repr=False)
class Page:
    """A report, as one web page that needs no other file. A notebook shows it.

    Attributes
    ----------
    title : str
        The heading.
    answer : list of str
        The paragraphs that say what was found, as plain text.
    methods : str
        What was done, in sentences for a methods section.
    highlights, figures, tables, checks, left_out, command, notice, viewers
        Internal: the page's other parts. Every string in them is plain text.
    """

    title: str
    answer: Sequence[str]
    highlights: Sequence[Highlight] = ()
    figures: Sequence[Panel] = ()
    tables: Sequence[Listing] = ()
    checks: Sequence[Check] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)
    methods: str = ""
    command: str | None = None
    notice: str | None = None
    viewers: Sequence[Viewer] = ()

    @cached_property
    def html(self) -> str:
        """The whole page as text."""
        failed = [check for check in self.checks if check.passed is not None and not check.passed]
        answer = [self.answer] if isinstance(self.answer, str) else self.answer
        return _template().render(page=self, answer=answer, failed=failed, version=version("mindread"))

    def save(self, path: str | Path) -> None:
        """Write the page to a file. An earlier report of this name is replaced, and any other file is refused.

        Parameters
        ----------
        path : str or Path
            The file, such as "report.html".
        """
        check_ending(path, "report")
        _SEAL.write(path, self.html.encode(errors="xmlcharrefreplace"))

    def __repr__(self) -> str:
        return f"Report: {self.title}"

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style and the notebook's leave each other alone."""
        sandbox = 'sandbox="allow-scripts"' if self.viewers else "sandbox"
        return (
            f'<iframe title="{escape(self.title)}" srcdoc="{escape(self.html)}" {sandbox} '
            'style="width:100%;height:80vh;border:0"></iframe>'
        )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mindread.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["image"] = lambda figure: "data:image/png;base64," + base64.b64encode(png(figure)).decode()
    environment.filters["cell"] = _cell
    environment.filters["json"] = json.dumps
    script = environment.get_template("viewer.js").render()
    environment.globals |= {
        "script": script,
        "digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment.get_template("page.html")


def _cell(value: object) -> str:
    """A number to three significant figures, or to its last whole one."""
    if value is None or value is pd.NA or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return str(value)
    number = float(value)
    whole = isinstance(value, Integral) or 99.95 <= abs(number) < 1e12 or number == 0
    return format(number + 0.0, ",.0f" if whole else "#.3g").replace("-", "−")
