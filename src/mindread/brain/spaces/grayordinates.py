"""The vertices and voxels of a dense CIFTI file."""

import sys
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np

from mindread.brain.spaces.surface import Surface


@dataclass(frozen=True)
class Grayordinates(Surface):
    """`anatomy` is the XML that lists them."""

    kind, unit = "cifti", "grayordinates"

    @classmethod
    def of(cls, image: Any) -> tuple["Grayordinates", int]:
        models = image.header.get_axis(1)
        if len(image.shape) != 2 or not isinstance(models, nib.cifti2.BrainModelAxis):
            raise ValueError("only dense CIFTI files are read, such as .dscalar.nii")
        # The list is half a megabyte, so everyone shares one copy.
        bare = nib.Cifti2Header.from_axes((nib.cifti2.ScalarAxis([""]), models))
        return cls((len(models),), sys.intern(bare.to_xml().decode())), image.shape[0]

    @property
    def suffix(self) -> str:
        return ".dscalar.nii"

    def maps_of(self, image: Any) -> np.ndarray:
        return np.asanyarray(image.dataobj)

    def image(self, values: np.ndarray, names: list[str]) -> Any:
        models = nib.cifti2.Cifti2Extension(32, self.anatomy.encode()).get_object().get_axis(1)
        cifti = nib.Cifti2Image(values, (nib.cifti2.ScalarAxis(names), models))
        cifti.nifti_header.set_intent("ConnDenseScalar")
        return cifti
