"""The options of `classify` and `regress`. Their signatures, docstrings, flags and help are all made from here."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mindread.brain.record import Option, Record
from mindread.files.where import Where, parse_where, split
from mindread.runtime.errors import MindreadError

if TYPE_CHECKING:
    from nibabel.filebasedimages import FileBasedImage

    from mindread.files.codes import Missing
    from mindread.files.reader import Source

Several: TypeAlias = str | Path | Sequence[str | Path] | None
Image: TypeAlias = "str | Path | FileBasedImage"
Names: TypeAlias = str | Sequence[str] | None
Column: TypeAlias = str | None
_MOST_WIDTHS = 8


def several(value: Any) -> list[Any]:
    """One value or many, as a list. A table is one value."""
    if value is None:
        return []
    is_series = hasattr(value, "to_list") and not hasattr(value, "columns")
    many = isinstance(value, list | tuple | Iterator) or is_series or getattr(value, "ndim", 0) == 1
    return list(value) if many else [value]


def lasting(value: Any) -> Any:
    """Something that can be read twice."""
    return list(value) if isinstance(value, Iterator) else value


def _texts(value: Any) -> list[str]:
    return list(map(str, several(value)))


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _names(value: str | Iterable[str] | None) -> list[str] | None:
    if value is None:
        return None
    return split(value) if isinstance(value, str) else list(map(str, value))


def _conditions(where: Where) -> list[str]:
    return list(map(str, parse_where(where)))


def _kernel(name: object) -> str:
    if str(name).lower() not in ("linear", "rbf"):
        raise MindreadError(f"--kernel is {name!r}. Give linear or rbf.")
    return str(name).lower()


def _widths(given: Any) -> list[float]:
    parts = [part for item in several(given) for part in (split(item) if isinstance(item, str) else [item])]
    try:
        widths = sorted({float(part) for part in parts})
    except (TypeError, ValueError):
        widths = [-1]
    if len(widths) > _MOST_WIDTHS or not all(0 <= width <= 50 for width in widths):
        raise MindreadError(
            f"--smoothing is {given!r}. Give up to {_MOST_WIDTHS} widths from 0 to 50 mm, such as 0,6,12."
        )
    return widths


def _folds(cv: Any) -> Any:
    if isinstance(cv, str):
        return int(cv) if cv.isdecimal() else cv.lower()
    return list(cv) if isinstance(cv, Iterable) and not hasattr(cv, "split") else cv


class _Shared(Record):
    table: "Source"
    _: KW_ONLY
    images: Option["Image | Iterable[Any] | None", Any] = Option(
        "COL",
        "A column of image paths, or a pattern like '{participant_id}/anat/*_gm.nii.gz'. Each is a modality.",
        lasting,
        default=None,
        flag=list[str],
        in_python="Also a list of paths or nibabel images with one for each row, or a 4-D image.",
    )
    features: Option[Several, list[str]] = Option(
        "GLOB",
        "Columns to predict from, like 'lh_*,rh_*', or a joined table. Each glob or table is a modality.",
        _texts,
        default=None,
        flag=list[str],
    )
    join: Option[Any, list[Any]] = Option(
        "TABLE", "Another table, or the folder of a fit, to match by ID.", several, default=None, flag=list[str]
    )
    participant: Option[Column, Column] = Option(
        "COL", "The column of IDs, if it is not participant_id or the like.", default=None
    )
    where: Option[Where, list[str]] = Option(
        "COL=VALUE",
        "Use only the rows that meet a condition: COL=A, COL=A,B, COL!=A, 'COL<3' or 'COL>=3'.",
        _conditions,
        default=None,
        flag=list[str],
    )
    missing: Option["Missing", Any] = Option(
        "CODES",
        'Codes for missing values, like -999. Also COL=99, and "not 999" for a real value.',
        lasting,
        default=None,
        flag=list[str],
    )
    mask: Option["Image | Sequence[Image] | None", list[Any]] = Option(
        "FILE", "Use only the voxels where this image of 0 and 1 is 1.", several, default=None, flag=list[str]
    )
    atlas: Option["Image | Sequence[Image] | None", list[Any]] = Option(
        "FILE",
        "Add a table of the maps by this atlas's regions. For connectomes, a list of the regions.",
        several,
        default=None,
        flag=list[str],
    )
    mesh: Option["Image | Sequence[Image] | None", list[Any]] = Option(
        "FILE",
        "A hemisphere's mesh, such as lh.white, if it is not a standard one.",
        several,
        default=None,
        flag=list[str],
    )
    by_region: Option[bool, bool] = Option(
        "", "Give each region of the atlas a kernel, and weigh them inside each fold.", bool, default=False, flag=bool
    )
    smoothing: Option[float | Sequence[float] | None, list[float]] = Option(
        "MM",
        "Smooth the images to this FWHM. Of several, such as 0,6,12, each fold chooses one.",
        _widths,
        default=None,
        flag=list[str],
    )
    tangent: Option[bool, bool] = Option(
        "", "Take connectomes into the tangent space, which each fold learns.", bool, default=False, flag=bool
    )
    confounds: Option[Names, list[str]] = Option(
        "COLS", "Remove these inside each fold, and score them alone.", lambda given: _names(given) or [], default=None
    )
    categorical: Option[Names, list[str] | None] = Option(
        "COLS", "The numeric confounds that are codes, such as a site's number.", _names, default=None
    )
    groups: Option[Column, Column] = Option(
        "COL", "Never split these between training and test: runs, sites, pairs.", default=None
    )
    strata: Option[Column, Column] = Option("COL", "Permute labels only within these, such as sites.", default=None)
    blocks: Option[Column, Column] = Option(
        "COL", "Permute labels a block at a time. In 4-D files, blocks are found.", default=None
    )
    standardise_within: Option[Column, Column] = Option(
        "COL", "Z-score each voxel within each of these, such as runs.", default=None
    )
    kernel: Option[str, str] = Option(
        "linear|rbf", "A straight model, or one that can curve, which has no map of weights.", _kernel, default="linear"
    )
    cv: Option[Any, Any] = Option(
        "K|loo",
        "The number of folds, or loo to leave out one row or group at a time.",
        _folds,
        default=10,
        in_python="Also a scikit-learn splitter, or a list of (train, test) positions among the rows of the table.",
    )
    repeats: Option[int | None, int | None] = Option(
        "N", "How often to draw the folds: 5 unless given, or fewer in a large study.", default=None, flag=int, least=1
    )
    permutations: Option[int, int] = Option(
        "N", "Shuffle the labels this often, for p-values and a corrected map.", default=0, flag=int, least=0
    )
    seed: Option[int, int] = Option("N", "The same seed gives the same result.", default=0, flag=int, least=0)
    n_jobs: Option[int | None, int | None] = Option(
        "N", "How many cores to use: all unless given.", default=None, flag=int
    )

    def __post_init__(self) -> None:
        self.features = _gathered(self.features, self.join)
        has_images = bool(several(self.images))
        if not (has_images or self.features):
            raise MindreadError("There is nothing to predict from. Give --images, --features or both.")
        for name in ("mask", "atlas", "mesh", "by_region", "smoothing", "tangent", "standardise_within"):
            if getattr(self, name) and not has_images:
                raise MindreadError(f"--{name.replace('_', '-')} applies to images. Give --images, or leave it out.")
        for name in ("mask", "by_region", "standardise_within") if self.tangent else ():
            if getattr(self, name):
                raise MindreadError(f"--tangent mixes all edges, so it cannot go with --{name.replace('_', '-')}.")

    @property
    def design_columns(self) -> list[str]:
        """The columns that shape the folds, the permutations and the images' scaling."""
        return [name for name in (self.groups, self.strata, self.blocks, self.standardise_within) if name]


class Classification(_Shared):
    _: KW_ONLY
    label: Option[str, str] = Option("COL", "The column of classes.")
    positive: Option[object, str | None] = Option(
        "VALUE", "The class to give the probability of. Without it, three or more are told apart.", _text, default=None
    )
    negative: Option[object, str | None] = Option(
        "VALUE", "The class to set against it, if there are more than two.", _text, default=None
    )
    prevalence: Option[float | None, float | None] = Option(
        "P", "Give predictive values for a population in which this share is positive.", default=None, flag=float
    )
    regression = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prevalence is None:
            return
        if not (isinstance(self.prevalence, Real) and 0 < self.prevalence < 1):
            raise MindreadError(f"--prevalence is {self.prevalence!r}. Give a share between 0 and 1, such as 0.02.")
        if self.positive is None:
            raise MindreadError("--prevalence is that of the positive one of two classes. Name it with --positive.")


class Regression(_Shared):
    _: KW_ONLY
    target: Option[str, str] = Option("COL", "The column of scores to predict.")
    regression = True
    positive = negative = prevalence = None

    @property
    def label(self) -> str:
        return self.target


Options: TypeAlias = Classification | Regression


def settings(options: Options) -> dict[str, Any]:
    """What a result keeps of its options, as JSON. Tables, images and folds that were given as objects are named."""
    names = ["label", "regression", "positive", "negative", "prevalence", *_Shared.options()]
    kept = {name: getattr(options, name) for name in names if name != "n_jobs"}
    for name, stand_in in (("join", "DataFrame"), ("mask", "<image>"), ("atlas", "<image>"), ("mesh", "<image>")):
        kept[name] = [os.fspath(item) if isinstance(item, str | os.PathLike) else stand_in for item in kept[name]]
    if not isinstance(options.cv, int | str):
        kept["cv"] = f"<{len(options.cv)} splits>" if isinstance(options.cv, list) else repr(options.cv)
    return kept


def _gathered(features: list[str], join: list[Any]) -> list[str]:
    """Each glob, list or joined table is a modality. Columns that are named one by one make one together."""
    tables = {Path(table) for table in join if isinstance(table, str | os.PathLike)}
    single = [entry for entry in features if not set(entry) & set('*?[,"') and Path(entry) not in tables]
    return [entry for entry in features if entry not in single] + [",".join(single)] * bool(single)
