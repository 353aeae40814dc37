"""The data of the report's viewer, in which the reader moves through a volume."""

import base64
import math
import zlib
from typing import Any

import matplotlib as mpl
import nibabel as nib
import numpy as np

from mindread.brain.maps.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.simulate import template
from mindread.brain.spaces import Volume
from mindread.report.brain.anatomy import in_standard_space
from mindread.report.brain.colours import OUTLINES, TITLES, colours_for
from mindread.report.style import DIVERGING

_MOST_BYTES = 4_000_000  # before compression


def viewer_data(result: BrainResult, name: str) -> dict[str, Any]:
    """Arrays run to the right, forwards and up, first axis fastest. A large volume keeps every `step`th voxel."""
    at = result.index(name)
    modality, values, space = result.modalities[at], result.values[at], result.modalities[at].space
    assert isinstance(space, Volume)
    shown = [(kind, o) for kind in ("pattern", "weights") if kind in values for o in range(len(result.outputs))]
    step = math.ceil((space.size * (len(shown) + len(result.outputs) + 1) / _MOST_BYTES) ** (1 / 3))
    places = np.full(space.size, -1, np.int32)
    places[modality.positions] = np.arange(len(modality.positions))
    turn = nib.io_orientation(space.matrix)
    places = nib.apply_orientation(places.reshape(space.shape, order="F"), turn)[::step, ::step, ::step]
    affine = space.matrix @ nib.orientations.inv_ornt_aff(turn, space.shape) @ np.diag([step] * 3 + [1])
    view, places = Volume(places.shape, tuple(map(tuple, affine.tolist())), space.code), places.ravel("F")

    def spread(some: np.ndarray) -> np.ndarray:
        return np.where(places >= 0, some[places], 0)

    if in_standard_space(modality, values["pattern"]):
        brain, to_world = template("t1")
        behind = Volume(brain.shape, tuple(map(tuple, to_world.tolist())), 4).resample(brain.ravel("F"), view)
    else:
        behind = places >= 0  # the mask, and not the mean image, which a page that is handed on should not hold
    assert behind is not None
    layers = []
    for kind, output in shown:
        one = spread(values[kind][output])
        largest = float(np.abs(one).max()) or 1.0
        layers.append(
            {
                "name": TITLES[kind] + (f": {result.outputs[output]}" if len(result.outputs) > 1 else ""),
                "values": _packed(np.rint(one / largest * 127).astype(np.int8)),
                "unit": largest / 127,
                "limit": colours_for(kind, values[kind]).norm.vmax,
                "marks": output if kind == "pattern" else None,
            }
        )
    marks = np.zeros((len(result.outputs), len(places)), np.int8)
    for code, test in enumerate(OUTLINES, 1):
        for output, p in enumerate(values.get(test, ())):
            marks[output, spread(p <= ALPHA) > 0] = code
    peak = np.abs(spread(values["pattern"][0])).argmax()
    return {
        "shape": view.shape,
        "affine": affine[:3].tolist(),
        "sides": nib.affines.voxel_sizes(affine).tolist(),
        "step": step,
        "start": list(map(int, np.unravel_index(peak, view.shape, order="F"))),
        "behind": _packed(np.rint(behind / (float(behind.max()) or 1) * 127).astype(np.int8)),
        "layers": layers,
        "marks": list(map(_packed, marks)),
        "outlines": [[round(255 * part) for part in mpl.colors.to_rgb(colour)] for colour in OUTLINES.values()],
        "colours": mpl.colormaps[DIVERGING](np.linspace(0, 1, 65), bytes=True)[:, :3].tolist(),
    }


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.tobytes(), 3)).decode()
