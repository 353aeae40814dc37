"""Small cohorts on disk, whose voxels the tests also hold as arrays."""

import inspect

import nibabel as nib
import numpy as np
import pandas as pd

from mindread.brain.options import Options

SHAPE = (20, 18, 6)  # more than one tile, and not a whole number of them
AFFINE = np.array([[-3.0, 0, 0, 30], [0, 3, 0, -25], [0, 0, 4, -10], [0, 0, 0, 1]])
SPOT = np.s_[14:17, 3:6, 2:4]  # x from −12 to −18 mm: the left


def draw(n=24, effect=-2.0, seed=0, shape=SHAPE):
    """Images of shape (person, x, y, z), and a table in which every other person is a patient."""
    rng = np.random.default_rng(seed)
    data = rng.normal(10, 1, (n, *shape)).astype(np.float32)
    data[1::2, *SPOT] += effect
    ids = [f"sub-{number}" for number in range(1, n + 1)]
    table = pd.DataFrame({"participant_id": ids, "group": ["control", "patient"] * (n // 2)})
    return data, table.assign(image=[f"{name}.nii" for name in ids], age=rng.uniform(20, 70, n).round(1))


def write(folder, data, table, affine=AFFINE):
    folder.mkdir(exist_ok=True)
    for values, name in zip(data, table.image, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        nib.save(nib.Nifti1Image(values, affine), folder / name)
    return save(folder, table)


def save(folder, table, name="participants.tsv"):
    table.to_csv(folder / name, sep="\t", index=False, na_rep="n/a")
    return folder / name


def options_of(analysis, table, **given):
    """The options as this call of `classify` or `regress` would hold them."""
    call = inspect.signature(analysis).bind(table, **given)
    call.apply_defaults()
    return Options(call.arguments)


def flat(data):
    """(person, position), in the order of the product's positions."""
    return np.stack([values.ravel("F") for values in data]).astype(float)
