"""A cohort whose truth is known: tissue loss planted in the grey-matter template that nilearn ships."""

import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

from mindread.brain.analyses import classify
from mindread.brain.images.reading import open_image
from mindread.brain.result import BrainResult
from mindread.brain.spaces import Volume
from mindread.files.writers import write_tsv
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError

CENTRE = (-26.0, -18.0, -18.0)  # the left hippocampus, in MNI millimetres
_RADIUS = 18.0


@cache
def template(tissue: str) -> tuple[np.ndarray, np.ndarray]:
    """The ICBM 152 (2009a) template of "gm" or "t1" at 1 mm, in bytes, and its affine.

    Importing nilearn to ask it for the file would take longer than the demo's whole study.
    """
    folder = Path(find_spec("nilearn").origin).parent  # type: ignore[union-attr, arg-type]
    file = open_image(folder / "datasets" / "data" / f"mni_icbm152_{tissue}_tal_nlin_sym_09a_converted.nii.gz")
    (values,) = file.read()
    assert isinstance(file.space, Volume)
    return values.reshape(file.space.shape, order="F"), file.space.matrix


class Brains(NamedTuple):
    """The grey matter of the template on `space`, and the shape of the loss, from 0 to 1."""

    space: Volume
    grey: np.ndarray
    loss: np.ndarray

    def draw(self, severity: float, age: float, rng: np.random.Generator) -> np.ndarray:
        """One person, who has lost the share `severity` at the centre, and differs from others in smooth patches."""
        patches = ndimage.gaussian_filter(rng.standard_normal(self.grey.shape, np.float32), 5 / self.space.affine[0][0])
        overall = 1 - 0.001 * (age - 60) + 0.01 * rng.standard_normal()
        return self.grey * (overall + 0.06 * patches / patches.std()) * (1 - severity * self.loss)


@cache
def brains(voxel_size: int) -> Brains:
    fine, affine = template("gm")
    shape = tuple(side // voxel_size for side in fine.shape)
    grey = fine[tuple(slice(side * voxel_size) for side in shape)]
    grey = grey.reshape([n for side in shape for n in (side, voxel_size)]).mean(axis=(1, 3, 5), dtype=np.float32) / 255
    grey[grey < 0.1] = 0
    affine = affine @ nib.affines.from_matvec(voxel_size * np.eye(3), np.full(3, (voxel_size - 1) / 2))
    space = Volume(shape, tuple(map(tuple, affine.tolist())), code=4)
    distance = np.linalg.norm(space.coordinates(np.arange(space.size)) - CENTRE, axis=1).reshape(shape, order="F")
    return Brains(space, grey, np.maximum(1 - (distance / _RADIUS) ** 4, 0).astype(np.float32))


@explained
def simulate_cohort(folder: str | Path, n: int = 80, *, loss: float = 0.12, voxel_size: int = 4, seed: int = 0) -> Path:
    """Write a simulated study of grey matter, to try `classify` and `regress` on.

    Every other person is a patient, who has lost tissue around the left hippocampus. The true mean difference,
    patient less control, is written to truth.nii.gz.

    Parameters
    ----------
    folder : str or Path
        A new or empty folder for the images and their table.
    n : int, default 80
        How many people to simulate.
    loss : float, default 0.12
        The share of the tissue that the average patient has lost there.
    voxel_size : int, default 4
        The side of a voxel, in millimetres. Larger voxels make a quicker study.
    seed
        As in `fit`.

    Returns
    -------
    Path
        The table of participants. Its columns are `participant_id`, `group` ("patient" or "control"), `age`, `site`,
        `memory` (a score that falls with the loss) and `image`.
    """
    folder, rng, model = Path(folder), np.random.default_rng(seed), brains(voxel_size)
    if folder.exists() and any(folder.iterdir()):
        raise MindreadError(f"{folder} is not empty. Choose another folder for the simulated cohort.")
    (folder / "images").mkdir(parents=True)
    patient = np.arange(n) % 2 == 1
    severity = patient * np.clip(rng.normal(1, 0.35, n), 0, None)
    ids = [f"sub-{number:03d}" for number in range(1, n + 1)]
    table = pd.DataFrame(
        {
            "participant_id": ids,
            "group": np.where(patient, "patient", "control"),
            "age": rng.integers(45, 80, n),
            "site": rng.choice(["north", "south"], n),
            "memory": np.round(28 - 50 * loss * severity + rng.normal(0, 1.5, n), 1),
            "image": [f"images/{name}_gm.nii" for name in ids],
        }
    )
    for path, share, age in zip(table.image, np.minimum(loss * severity, 1), table.age, strict=True):
        model.space.image(model.draw(share, age, rng).ravel("F")[None], []).to_filename(folder / path)
    model.space.image((-loss * model.loss * model.grey).ravel("F")[None], []).to_filename(folder / "truth.nii.gz")
    write_tsv(folder / "participants.tsv", table)
    return folder / "participants.tsv"


def demo_study(seed: int = 0, n_jobs: int | None = None) -> BrainResult:
    """Classify a simulated cohort. The result has the planted difference as one more map, `truth`."""
    with tempfile.TemporaryDirectory() as folder:
        table = simulate_cohort(folder, seed=seed)
        options = {"repeats": 2, "permutations": 199, "seed": seed, "n_jobs": n_jobs}
        result = classify(table, images="image", label="group", positive="patient", **options)  # type: ignore[arg-type]
        (truth,) = open_image(Path(folder, "truth.nii.gz")).read()
    result.values[0]["truth"] = truth[None, result.modalities[0].positions]
    result.source = None
    return result
