"""The models that a study fits on the same folds: its own, and those that it is set against."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mindread.decoding.covariates import Covariates, confound_maps, describe_holes
from mindread.decoding.fold_loop import Procedure
from mindread.decoding.modalities import Gram, Modality, as_gram, check_kernel_size
from mindread.gp.kernels import Linear
from mindread.gp.stack import features_are_few
from mindread.runtime.errors import MindreadError
from mindread.validation.scores import HeldOut

OWN, CONFOUNDS, BOTH = "", "confounds only", "confounds and features"


class HeldOutSet(NamedTuple):
    """Held-out predictions of the study's own model and, with confounds, of those alone and with the features."""

    own: HeldOut
    confounds: HeldOut | None
    both: HeldOut | None

    @classmethod
    def of(cls, held: Mapping[str, HeldOut]) -> "HeldOutSet":
        if CONFOUNDS not in held:
            return cls(held[OWN], None, None)
        if BOTH in held:
            return cls(held[OWN], held[CONFOUNDS], held[BOTH])
        return cls(replace(held[OWN], baseline=held[CONFOUNDS].values[:, 0]), held[CONFOUNDS], held[OWN])


def make_procedures(plain: Procedure, modalities: Mapping[str, Modality], n_train: int) -> dict[str, Procedure]:
    """A classifier's own model has only what the confounds leave of the features. A regression's has the confounds too,
    since a score cannot be predicted on its own scale without them.
    """
    n_confounds = np.linalg.matrix_rank(plain.design) - 1
    if n_confounds and n_confounds + 2 > n_train:
        raise MindreadError(
            f"The confounds take {n_confounds} columns, too many for {n_train} training rows. Use fewer."
        )
    maps = confound_maps(plain.confounds, plain.design)
    own_maps = () if plain.n_classes else maps
    holes = describe_holes(modalities.values())

    def using(maps: tuple[np.ndarray, ...], *chosen: Modality) -> Procedure:
        kernel, covariates = plain.kernel if chosen else Linear, Covariates(maps, holes if chosen else None)
        procedure = replace(plain, modalities=chosen, covariates=covariates, kernel=kernel)
        widths = [modality.shape[1] for modality in chosen if not isinstance(modality, Gram)]
        if (
            not kernel.curved
            and len(widths) == len(chosen)
            and features_are_few(sum(widths) + covariates.width, n_train)
        ):
            return replace(procedure, on_weights=True, recalibrate=False)
        check_kernel_size(len(plain.design))
        if not any(step.needs_features for step in plain.steps):  # no fold then needs to touch a feature
            procedure = replace(procedure, modalities=tuple(map(as_gram, chosen)))
        return replace(
            procedure, recalibrate=bool(plain.recalibrate and plain.n_classes and chosen and not kernel.curved)
        )

    procedures = {OWN: using(own_maps, *modalities.values())}
    if maps:
        procedures[CONFOUNDS] = using(maps)
    if maps and plain.n_classes:
        procedures[BOTH] = using(maps, *procedures[OWN].modalities)
    if len(modalities) > 1:
        procedures |= {f"{name} alone": using(own_maps, modality) for name, modality in modalities.items()}
    return procedures
