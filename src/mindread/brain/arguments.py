"""The types of what users pass to a brain study, and of the maps that they get back."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from nibabel.filebasedimages import FileBasedImage

from mindread.files.reader import Source

Image: TypeAlias = str | Path | FileBasedImage
Images: TypeAlias = Image | Iterable[Image] | Iterable[Iterable[Image]]
Names: TypeAlias = str | Sequence[str]
Tables: TypeAlias = Source | Sequence[Source]
Map: TypeAlias = FileBasedImage | pd.DataFrame | dict[str, FileBasedImage]
