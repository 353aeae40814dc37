"""The types of what users pass to a brain study, and of the maps that they get back."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from nibabel.filebasedimages import FileBasedImage

from mindread.files.reader import Source

type Image = str | Path | FileBasedImage
type Images = Image | Iterable[Image] | Iterable[Iterable[Image]]
type Names = str | Sequence[str]
type Tables = Source | Sequence[Source]
type Map = FileBasedImage | pd.DataFrame | dict[str, FileBasedImage]
