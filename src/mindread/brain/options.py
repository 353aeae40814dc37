"""The options of `classify` and `regress`, checked and put in one form."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from mindread.files.where import parse_where, split
from mindread.runtime.errors import MindreadError

_MOST_WIDTHS = 8
_NOT_KEPT = ("table", "n_jobs")


class Options:
    """`given` holds every argument of `classify` or of `regress`."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.table = given["table"]
        self.label: str = given["target"] if "target" in given else given["label"]
        self.regression = "target" in given
        self.positive, self.negative = _text(given.get("positive")), _text(given.get("negative"))
        self.prevalence: float | None = given.get("prevalence")
        self.images, self.join = lasting(given["images"]), several(given["join"])
        self.features = _gathered(list(map(str, several(given["features"]))), self.join)
        self.participant: str | None = given["participant"]
        self.where = list(map(str, parse_where(given["where"])))
        self.missing = lasting(given["missing"])
        self.mask, self.atlas, self.mesh = several(given["mask"]), several(given["atlas"]), several(given["mesh"])
        self.by_region, self.tangent = bool(given["by_region"]), bool(given["tangent"])
        self.smoothing = _widths(given["smoothing"])
        self.confounds, self.categorical = _names(given["confounds"]) or [], _names(given["categorical"])
        self.groups: str | None = given["groups"]
        self.strata: str | None = given["strata"]
        self.blocks: str | None = given["blocks"]
        self.standardise_within: str | None = given["standardise_within"]
        self.kernel, self.cv = _kernel(given["kernel"]), _folds(given["cv"])
        self.repeats: int | None = given["repeats"]
        self.permutations: int = given["permutations"]
        self.seed: int = given["seed"]
        self.n_jobs: int | None = given["n_jobs"]
        self._check_images()
        self._check_prevalence()

    @property
    def design_columns(self) -> list[str]:
        """The columns that shape the folds, the permutations and the images' scaling."""
        return [name for name in (self.groups, self.strata, self.blocks, self.standardise_within) if name]

    def settings(self) -> dict[str, Any]:
        """What a result keeps, as JSON. Tables, images and folds that were given as objects are named."""
        kept = {name: value for name, value in vars(self).items() if name not in _NOT_KEPT}
        for name, stand_in in (("join", "DataFrame"), ("mask", "<image>"), ("atlas", "<image>"), ("mesh", "<image>")):
            kept[name] = [os.fspath(item) if isinstance(item, str | os.PathLike) else stand_in for item in kept[name]]
        if not isinstance(self.cv, int | str):
            kept["cv"] = f"<{len(self.cv)} splits>" if isinstance(self.cv, list) else repr(self.cv)
        return kept

    def _check_images(self) -> None:
        has_images = bool(several(self.images))
        if not (has_images or self.features):
            raise MindreadError("There is nothing to predict from. Give --images, --features or both.")
        for name in ("mask", "atlas", "mesh", "by_region", "smoothing", "tangent", "standardise_within"):
            if getattr(self, name) and not has_images:
                raise MindreadError(f"--{name.replace('_', '-')} applies to images. Give --images, or leave it out.")
        for name in ("mask", "by_region", "standardise_within") if self.tangent else ():
            if getattr(self, name):
                raise MindreadError(f"--tangent mixes all edges, so it cannot go with --{name.replace('_', '-')}.")

    def _check_prevalence(self) -> None:
        if self.prevalence is None:
            return
        if not (isinstance(self.prevalence, Real) and 0 < self.prevalence < 1):
            raise MindreadError(f"--prevalence is {self.prevalence!r}. Give a share between 0 and 1, such as 0.02.")
        if self.positive is None:
            raise MindreadError("--prevalence is that of the positive one of two classes. Name it with --positive.")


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


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _names(value: str | Iterable[str] | None) -> list[str] | None:
    if value is None:
        return None
    return split(value) if isinstance(value, str) else list(map(str, value))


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


def _gathered(features: list[str], join: list[Any]) -> list[str]:
    """Each glob, list or joined table is a modality. Columns that are named one by one make one together."""
    tables = {Path(table) for table in join if isinstance(table, str | os.PathLike)}
    single = [entry for entry in features if not set(entry) & set('*?[,"') and Path(entry) not in tables]
    others = [entry for entry in features if entry not in single]
    return [*others, ",".join(single)] if single else others
