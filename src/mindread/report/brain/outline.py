"""nilearn's outline of a brain in MNI space."""

import runpy
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes


def draw_outline(axes: Axes, direction: str, **style: Any) -> None:
    """Draw the brain as it is seen along x, y or z, in millimetres."""
    _schematics()(axes, direction, **style)


@cache
def _schematics() -> Callable[..., Any]:
    """Run the one file. Importing `nilearn.plotting` would load pyplot, choose a backend and register colour maps."""
    folder = Path(find_spec("nilearn").origin).parent  # type: ignore[union-attr, arg-type]
    return runpy.run_path(str(folder / "plotting" / "glass_brain.py"))["plot_brain_schematics"]
