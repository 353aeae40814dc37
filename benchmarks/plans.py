"""A study's folds alone, without its final model or intervals, for benchmarks that run thousands of studies."""

from unittest.mock import patch

import mindread as mr
from mindread.decoding.fold_loop import fit_folds, held_out, predict
from mindread.decoding.work import Plan
from mindread.validation.scores import HeldOut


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
