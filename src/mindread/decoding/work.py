"""A study cut into units for the parallel map, and put together again."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from mindread.decoding.fits import dual_arrays
from mindread.decoding.fold_loop import FoldFit, Procedure, fit_fold, fit_folds, held_out, predict
from mindread.gp.posterior import Posterior
from mindread.runtime.parallel import Arrays, generator, parallel_map
from mindread.validation.folds import Folds, make_folds
from mindread.validation.layout import Layout
from mindread.validation.permutations import Exchanges
from mindread.validation.scores import score

_UNIT_SECONDS = 0.15


@dataclass(frozen=True)
class Plan:
    """What every unit needs. The first procedure is the study's own, and the rest are set beside it."""

    procedures: tuple[Procedure, ...]
    y: np.ndarray
    layout: Layout
    cv: Any
    repeats: int
    folds: Folds
    seed: int


class Validated(NamedTuple):
    predicted: list[Arrays]  # by each procedure
    fold_duals: list[Arrays]
    final: Arrays  # its duals, its calibration and its kernels' sizes
    posteriors: list[Posterior]


def validate(plan: Plan, n_jobs: int | None) -> Validated:
    """Fit the final model, and every procedure on every fold."""
    units: dict[Any, Any] = {"final": None}
    for index, procedure in enumerate(plan.procedures):
        units |= {(index, part.start): (index, part) for part in _cut(len(plan.folds.test), procedure.seconds())}
    final, *results = parallel_map(_validate_unit, plan, units, seed=plan.seed, n_jobs=n_jobs, label="Cross-validating")
    owners = [unit[0] for unit in units.values() if unit]
    parts = [[r for r, owner in zip(results, owners, strict=True) if owner == i] for i in range(len(plan.procedures))]
    posteriors = [
        Posterior(**{field.name: _plain(final[f"{field.name}_{output}"]) for field in fields(Posterior)})
        for output in range(len(final["calibration"]))
    ]
    predicted = [{name: np.concatenate([r[name] for r in part]) for name in ("values", "margins")} for part in parts]
    return Validated(predicted, parts[0], final, posteriors)


def permute(plan: Plan, permutations: int, n_jobs: int | None) -> Arrays:
    """Repeat the whole study on permuted labels, with new folds and tuning. Gives each one's `scores` and `y`."""
    seconds = plan.procedures[0].seconds() * len(plan.folds.test)
    units = {("permutations", part.start): part for part in _cut(permutations, seconds)}
    if not units:
        return {}
    return _join(parallel_map(_permute_unit, plan, units, seed=plan.seed, n_jobs=n_jobs, label="Permuting"))


def _cut(count: int, seconds_each: float) -> list[range]:
    size = math.ceil(_UNIT_SECONDS / seconds_each)
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _validate_unit(plan: Plan, unit: tuple[int, range] | None, _: np.random.Generator) -> Arrays:
    if unit is None:
        return _final(plan)
    index, part = unit
    procedure, duals = plan.procedures[index], []

    def noting_duals() -> Iterator[FoldFit]:
        for fold in fit_folds(procedure, plan.y, Folds(plan.folds.train[part], plan.folds.test[part])):
            if index == 0 and not procedure.kernel.curved:
                duals.append(dual_arrays(fold, len(plan.y)))
            yield fold

    return predict(procedure, noting_duals()) | _join(duals)


def _final(plan: Plan) -> Arrays:
    fold = fit_fold(plan.procedures[0], plan.y, np.arange(len(plan.y)), np.arange(0))
    arrays = {} if plan.procedures[0].kernel.curved else dual_arrays(fold, len(plan.y))
    for output, posterior in enumerate(fold.posteriors):
        arrays |= {f"{field.name}_{output}": np.asarray(getattr(posterior, field.name)) for field in fields(Posterior)}
    return {**arrays, "calibration": fold.calibration, "kernel_sizes": fold.kernels.train.diagonals.mean(1)}


def _permute_unit(plan: Plan, part: range, _: np.random.Generator) -> Arrays:
    procedure, exchanges, results = plan.procedures[0], Exchanges.of(plan.y, plan.layout), []
    for index in part:
        rng = generator(plan.seed, "permutation", index)
        y = exchanges.draw(rng)
        folds = make_folds(y, procedure.n_classes, plan.layout, plan.cv, plan.repeats, rng)
        scores = score(held_out(y, procedure.n_classes, folds, predict(procedure, fit_folds(procedure, y, folds))))
        results.append({"scores": np.array([list(scores.values())]), "y": y[None]})
    return _join(results)


def _plain(array: np.ndarray) -> Any:
    return array if array.ndim else array.item()


def _join(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}
