"""A study cut into units for the parallel map, and put together again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mindread.decoding.fits import dual_arrays, learned_arrays
from mindread.decoding.fold_loop import FoldFit, Procedure, fit_fold, fit_folds, held_out, predict
from mindread.decoding.procedures import BOTH, CONFOUNDS, OWN, HeldOutSet
from mindread.decoding.spectral_folds import SpectralFolds
from mindread.gp.posterior import Posterior
from mindread.runtime.parallel import Arrays, generator, parallel_map, worker_count
from mindread.validation.folds import Folds, make_folds
from mindread.validation.grouping import Grouping
from mindread.validation.permutations import Exchanges
from mindread.validation.scores import HeldOut, score

_UNIT_SECONDS = 0.15
_BYTES_FOR_FITS = 18 << 30


@dataclass(frozen=True)
class Plan:
    """What every unit needs."""

    procedures: dict[str, Procedure]
    y: np.ndarray
    layout: Grouping
    cv: Any
    repeats: int
    folds: Folds
    seed: int
    exchanges: Exchanges
    spectral: SpectralFolds | None  # a quicker way to the folds of the study's own model

    @property
    def own(self) -> Procedure:
        return self.procedures[OWN]

    @property
    def permuted(self) -> dict[str, Procedure]:
        """The procedures that have p-values."""
        return {name: each for name, each in self.procedures.items() if name in (OWN, CONFOUNDS, BOTH)}


class Validated(NamedTuple):
    held: dict[str, HeldOut]  # by each procedure
    fold_duals: list[Arrays]
    final: Arrays  # its duals, its calibration, its kernels' sizes and what its steps learned
    posteriors: list[Posterior]


def validate(plan: Plan, n_jobs: int | None) -> Validated:
    """Fit the final model, and every procedure on every fold."""
    units: dict[Any, Any] = {"final": None}
    for name, procedure in plan.procedures.items():
        units |= {(name, part.start): (name, part) for part in _cut(len(plan.folds.test), procedure.seconds())}
    n_jobs = _within_memory(plan, n_jobs)
    final, *results = parallel_map(_validate_unit, plan, units, seed=plan.seed, n_jobs=n_jobs, label="Cross-validating")
    owners = [unit[0] for unit in units.values() if unit]
    parts = {name: [r for r, owner in zip(results, owners, strict=True) if owner == name] for name in plan.procedures}
    posteriors = [
        Posterior(**{field.name: _plain(final[f"{field.name}_{output}"]) for field in fields(Posterior)})
        for output in range(len(final["calibration"]))
    ]
    held = {
        name: held_out(plan.y, plan.own.n_classes, plan.folds, _join(part, ["values", "margins"]))
        for name, part in parts.items()
    }
    return Validated(held, parts[OWN], final, posteriors)


def permute(plan: Plan, permutations: int, n_jobs: int | None) -> Arrays:
    """Repeat the whole study on permuted labels, with new folds and tuning.

    Gives each one's `y` and `scores` and, with confounds, what the features `added` to the scores of those alone.
    """
    seconds = sum(procedure.seconds() for procedure in plan.permuted.values()) * len(plan.folds.test)
    units = {("permutations", part.start): part for part in _cut(permutations, seconds)}
    if not units:
        return {}
    n_jobs = _within_memory(plan, n_jobs)
    return _join(parallel_map(_permute_unit, plan, units, seed=plan.seed, n_jobs=n_jobs, label="Permuting"))


def _within_memory(plan: Plan, n_jobs: int | None) -> int | None:
    """Unless the user gave a number of cores, no more fits run at once than a machine with 24 GiB can hold."""
    largest = max(procedure.nbytes() for procedure in plan.procedures.values())
    most = max(_BYTES_FOR_FITS // max(largest, 1), 1)
    return most if n_jobs is None and most < worker_count(None) else n_jobs


def _cut(count: int, seconds_each: float) -> list[range]:
    size = math.ceil(_UNIT_SECONDS / seconds_each)
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _validate_unit(plan: Plan, unit: tuple[str, range] | None, _: np.random.Generator) -> Arrays:
    if unit is None:
        return _final(plan)
    name, part = unit
    procedure, folds, duals = plan.procedures[name], Folds(plan.folds.train[part], plan.folds.test[part]), []
    fits = fit_folds(procedure, plan.y, folds)
    if plan.spectral and name == OWN:
        fits = map(partial(plan.spectral.fit, plan.y), *folds)

    def noting_duals() -> Iterator[FoldFit]:
        for fold in fits:
            if name == OWN:
                arrays = learned_arrays(fold) if procedure.kernel.curved else dual_arrays(fold, procedure)
                duals.append({key: array for key, array in arrays.items() if not key.startswith("scales")})
            yield fold

    return predict(procedure, noting_duals()) | _join(duals)


def _final(plan: Plan) -> Arrays:
    fold = fit_fold(plan.own, plan.y, np.arange(len(plan.y)), np.arange(0))
    arrays = learned_arrays(fold) if plan.own.kernel.curved else dual_arrays(fold, plan.own)
    for output, posterior in enumerate(fold.posteriors):
        kept = vars(posterior) | {"inverse": np.empty((0, 0))}  # it is large, and the saved model predicts without it
        arrays |= {f"{name}_{output}": np.asarray(value) for name, value in kept.items()}
    arrays["hidden"] = fold.hidden
    if fold.noise:
        arrays |= {"noise_factors": fold.noise.factors, "noise_between": np.array(fold.noise.between)}
    return {**arrays, "calibration": fold.calibration, "kernel_sizes": fold.diagonals.mean(1)}


def _permute_unit(plan: Plan, part: range, _: np.random.Generator) -> Arrays:
    return _join([permute_once(plan, index) for index in part])


def permute_once(plan: Plan, index: int) -> Arrays:
    n_classes, rng = plan.own.n_classes, generator(plan.seed, "permutation", index)
    y = plan.exchanges.draw(rng)
    folds = make_folds(y, n_classes, plan.layout, plan.cv, plan.repeats, rng)
    predicted = {
        name: plan.spectral.predict_values(y, folds)
        if plan.spectral and name == OWN
        else predict(each, fit_folds(each, y, folds))
        for name, each in plan.permuted.items()
    }
    answers = HeldOutSet.of({name: held_out(y, n_classes, folds, each) for name, each in predicted.items()})
    own, confounds, both = (np.array([list(score(held).values()) if held else []]) for held in answers)
    return {"y": y[None], "scores": own, "added": both - confounds}


def _plain(array: np.ndarray) -> Any:
    return array if array.ndim else array.item()


def _join(parts: Sequence[Arrays], names: Sequence[str] = ()) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in names or (parts[0] if parts else ())}
