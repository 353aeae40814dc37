"""From the folds' predictions to a `Study`: scores, intervals, comparisons and what the features add."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mindread.decoding.baseline import Baseline, Noise, gap_line, gaps
from mindread.decoding.fits import Duals, Fits, lessons
from mindread.decoding.modalities import Gram, Modality
from mindread.decoding.procedures import BOTH, CONFOUNDS, OWN, HeldOutSet
from mindread.decoding.scheme import describe
from mindread.decoding.steps.impute import Impute
from mindread.decoding.study import Study
from mindread.decoding.work import Plan, Validated
from mindread.runtime.parallel import Arrays, generator
from mindread.validation.grouping import is_constant
from mindread.validation.intervals import CROSS_VALIDATED, Difference, Resampled, bootstrap, intervals
from mindread.validation.permutations import score_p_value
from mindread.validation.scores import HeldOut, main_score, score

_ROWS_A_SITE = 5


class Sites(NamedTuple):
    """The strata or, failing those, the groups."""

    codes: np.ndarray
    labels: pd.Index
    are_strata: bool


def conclude(
    plan: Plan,
    validated: Validated,
    permuted: Arrays,
    modalities: Mapping[str, Modality],
    *,
    classes: list[Any],
    index: pd.Index,
    sites: Sites | None,
    n_alike: int,
) -> Study:
    held, cases = HeldOutSet.of(validated.held).own, plan.own.cases
    models = {name: replace(each, baseline=held.baseline) for name, each in validated.held.items()}
    drawn = bootstrap(models, cases, CROSS_VALIDATED, generator(plan.seed, "intervals"))
    scores, values = drawn[OWN].scores, held.averaged()
    null = pd.DataFrame(permuted.get("scores"), columns=list(scores), dtype=float)
    added = _added_value(drawn, permuted)
    if added is not None and len(null) and not classes:
        alone = score(validated.held[CONFOUNDS])  # their part in these scores is held still, so only the rest is tested
        null[list(alone)] = permuted["added"] + list(alone.values())
    line = None if classes else gap_line(values[:, 0], plan.y, plan.own.design)
    return Study(
        classes=classes,
        index=index,
        truth=plan.y,
        values=values,
        prevalence=np.empty(0) if held.prevalence is None else held.prevalence,
        scores=scores,
        intervals=drawn[OWN].intervals(),
        null=null,
        site_scores=None if sites is None else _site_scores(plan, held, sites),
        comparisons=_comparisons(drawn),
        modality_shares=dict(zip(modalities, _shares(validated, len(modalities)).tolist(), strict=True)),
        scheme=describe(plan, len(null), n_alike),
        seed=plan.seed,
        n_alike=n_alike,
        added_value=added,
        gaps=None if line is None else gaps(values[:, 0], plan.y, plan.own.design, line),
        held=held,
        cases=cases,
        fits=_fits(modalities, plan, validated, permuted, line),
    )


def _added_value(drawn: Mapping[str, Resampled], permuted: Arrays) -> pd.DataFrame | None:
    if CONFOUNDS not in drawn:
        return None
    confounds, both = drawn[CONFOUNDS], drawn.get(BOTH, drawn[OWN])
    table = pd.DataFrame({"confounds": confounds.scores, "both": both.scores}).rename_axis("score")
    table[list(Difference._fields)] = list(both.less(confounds).values())
    table = table.drop("partial_r2", errors="ignore")
    table["p"] = np.nan
    for name, null in zip(table.index, permuted["added"].T if permuted else (), strict=False):
        table.loc[name, "p"] = score_p_value(name, table.difference[name], null)
    return table.drop("coverage", errors="ignore")  # of which more is not better


def _comparisons(drawn: Mapping[str, Resampled]) -> pd.DataFrame:
    own, names = drawn[OWN], list(drawn[OWN].scores)
    others = {name: other for name, other in drawn.items() if name not in (OWN, BOTH)}
    rows = {name: [*other.scores.values(), *own.less(other)[main_score(names)]] for name, other in others.items()}
    return pd.DataFrame(list(rows.values()), list(rows), [*names, *Difference._fields], float)


def _site_scores(plan: Plan, held: HeldOut, sites: Sites) -> pd.DataFrame | None:
    """Scores for each stratum, or for each group if groups are large and of mixed labels."""
    codes, labels, are_strata = sites
    if not are_strata and (is_constant(held.truth, codes).all() or len(codes) < _ROWS_A_SITE * len(labels)):
        return None
    rows = []
    for code in range(len(labels)):
        here = codes == code
        own, low, high = held.among(here), np.nan, np.nan
        scores = score(own)
        if here.sum() >= _ROWS_A_SITE:
            cases, rng = plan.layout.among(here).cases(own.truth), generator(plan.seed, "site", code)
            low, high = intervals(own, cases, CROSS_VALIDATED, rng)[main_score(scores)]
        rows.append({"n_samples": np.count_nonzero(here), **scores, "lower": low, "upper": high})
    return pd.DataFrame(rows, labels.rename("site"))


def _shares(validated: Validated, n_modalities: int) -> np.ndarray:
    """Each modality's share of the signal's prior variance in the final model, averaged over its outputs."""
    variances = np.array([p.signal_variances for p in validated.posteriors]) * validated.final["kernel_sizes"] + 1e-300
    variances = variances[:, :n_modalities]
    return (variances / variances.sum(1, keepdims=True)).mean(0)


def _fits(
    modalities: Mapping[str, Modality], plan: Plan, validated: Validated, permuted: Arrays, line: np.ndarray | None
) -> Fits:
    own, y, final, baseline = plan.own, plan.y, validated.final, None
    if "noise_factors" in final:
        variances = validated.posteriors[0].signal_variances[own.confound_kernels]
        prior = np.sum([v * each @ each.T for v, each in zip(variances, own.covariates.maps, strict=True)], axis=0)
        noise = Noise(final["noise_factors"], float(final["noise_between"]))
        baseline = Baseline.learn(validated.posteriors[0], prior, own.design, noise)
    tables = [(j, name, table) for j, (name, table) in enumerate(modalities.items()) if not isinstance(table, Gram)]
    return Fits(
        names=list(modalities),
        final=None if own.kernel.curved else Duals.gather(list(modalities), own, [final]),
        folds=None if own.kernel.curved else Duals.gather(list(modalities), own, validated.fold_duals),
        scales={name: final.get(f"scales_{j}", np.ones((1, table.shape[1])))[0] for j, name, table in tables},
        permuted_y=permuted.get("y", np.empty((0, len(y)), y.dtype)),
        confounds=own.confounds,
        design=own.design,
        posteriors=validated.posteriors,
        calibration=final["calibration"],
        prevalence=np.bincount(y) / len(y) if own.n_classes else np.empty(0),
        baseline=baseline,
        gap_line=line,
        hidden=final["hidden"],
        incomplete=any(isinstance(step, Impute) for step in own.steps),
        learned={name: lessons(j, final, validated.fold_duals) for j, name in enumerate(modalities)},
    )
