"""A study's folds alone, without its final model or intervals, for benchmarks that run thousands of studies."""

from collections.abc import Callable
from unittest.mock import patch

import numpy as np

import mindread as mr
from mindread.decoding.fold_loop import fit_folds, held_out, predict
from mindread.decoding.work import Plan, permute_once
from mindread.validation.scores import HeldOut

PERMUTATIONS = 19


class _Planned(Exception):
    """Carries the plan out of `cross_validate`."""


def _stop(plan: Plan, _: int | None) -> None:
    raise _Planned(plan)


def plan_of(*arguments: object, **options: object) -> Plan:
    """What `cross_validate` would do with these."""
    try:
        with patch("mindread.decoding.cross_validation.validate", _stop):
            mr.cross_validate(*arguments, **options)
    except _Planned as planned:
        return planned.args[0]
    raise AssertionError("cross_validate made no plan")


def held_of(plan: Plan) -> dict[str, HeldOut]:
    """Each procedure's held-out predictions."""
    return {
        name: held_out(plan.y, each.n_classes, plan.folds, predict(each, fit_folds(each, plan.y, plan.folds)))
        for name, each in plan.procedures.items()
    }


def beats_all(plan: Plan, observed: np.ndarray, pick: Callable[[dict], np.ndarray]) -> np.ndarray:
    """Whether each statistic has p ≤ 0.05, which with 19 permutations means beating every one.

    So a study can stop once each has been beaten, which gives the same findings in a fraction of the time.
    """
    ahead = np.ones(len(observed), bool)
    for index in range(PERMUTATIONS):
        ahead &= pick(permute_once(plan, index)) < observed - 1e-9 * np.abs(observed)
        if not ahead.any():
            break
    return ahead
