"""Whether the fit can be trusted: the sampler's checks, and tests of the left-out predictions.

Each test is a Bonferroni union of parts, so on a correct model it alarms no more often than its level.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from mindread.choices.checking.left_out import LeftOut
from mindread.choices.checking.residuals import Scores, Series, apart_from, fixed_terms, p_values, principal_axes
from mindread.choices.model.draws import Draws
from mindread.choices.model.estimates import bias_and_spread
from mindread.choices.model.setup import stimuli_in
from mindread.choices.trials import Trials
from mindread.files.cells import and_list
from mindread.observer.responses.estimation import BELOW

LEVELS = {"responses": 0.02, "drift": 0.03, "previous": 0.02, "people": 0.02}
MOST_DIVERGENT = 0.1  # a correct fit of sharp peaks to thousands of trials can reach 7%
_KNOTS = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
_DOUBT_ALLOWED = 0.5  # of a prediction's posterior SD, by which the prior may hold it back
_N_WAVES = 8
_FEWEST_TRIALS = 10


class Verdict(NamedTuple):
    passed: bool | None
    """None if the data allow no test."""
    message: str


class Alarm(NamedTuple):
    p: float
    """Corrected for the parts of its test."""
    what: str
    people: tuple[int, ...] = ()
    """Those in whom it shows, if it does not show in the group."""


class Answers(NamedTuple):
    """Every series of one set of trials, for one of its responses."""

    response: str
    series: list[Series]
    n_stimuli: int
    is_in_order: bool


def checks(fit: Draws, left_out: Sequence[LeftOut], convergence: Verdict) -> pd.DataFrame:
    answers = [
        it for trials, predicted in zip(fit.trials, left_out, strict=True) for it in _answers(fit, trials, predicted)
    ]
    verdicts = {"convergence": convergence}
    if fit.n_divergent is not None:
        verdicts["divergences"] = _divergences(
            fit.n_divergent, fit.n_draws * (len(fit.participants) if fit.is_apart else 1)
        )
    verdicts["responses"] = _responses(calibration(fit, left_out))
    in_order = [each for each in answers if each.is_in_order]
    verdicts["drift"] = _verdict(
        fit,
        "drift",
        _drift,
        in_order,
        f"No {'further ' if fit.roster.timeline else ''}change over the trials was found, taking the rows to be in the "
        "order in which they were run",
        "That is beyond the drift that was fitted, which leaves the noise, β and attention as they are. Fit early and "
        "late trials as conditions."
        if fit.roster.timeline
        else "The fit is then a blend of what was held at different times. Fit it with drift=True (--drift).",
    )
    verdicts["previous"] = _verdict(
        fit,
        "previous",
        _previous,
        in_order,
        f"No {'further ' if fit.setup.biases else ''}effect of the previous trial's response or stimuli was found",
        "The observer takes this for noise, so its intervals may be too narrow. Give that column to bias_by "
        '(--bias-by), as "previous:COLUMN" or "recent:COLUMN".',
    )
    if len(fit.participants) > 1:
        remedy = (
            'Check their keys and their data, and see whether the result holds without them or with pooling "none".'
        )
        verdicts["people"] = _verdict(
            fit, "people", _people, answers, "Nobody was found whose responses depart from their own fit", remedy
        )
    table = pd.DataFrame(list(verdicts.values()), pd.Index(list(verdicts), name="check"))
    return table.astype({"passed": "boolean"})


def calibration(fit: Draws, left_out: Sequence[LeftOut]) -> pd.DataFrame:
    """For each task, the share of responses observed at each level of left-out prediction, and the range that passes.

    A trial is shared between the two nearest levels. With hard bins, leaving a response out would move its prediction
    across an edge, and the bins would sort trials by their responses. With two responses the first is counted, and
    with more, each of them. Of estimates, those below each of a few predicted quantiles are counted.
    """
    setup, tables = fit.setup, []
    for number, label in enumerate(setup.task_labels):
        if setup.tasks[number].is_estimation:
            own = [it for trials, it in zip(fit.trials, left_out, strict=True) if trials.task.is_estimation]
            tables += _quantile_levels(label, np.concatenate([it.probabilities for it in own]), setup.rounding)
            continue
        parts = []
        for trials, predicted in zip(fit.trials, left_out, strict=True):
            if setup.task_number(trials.task) == number:
                counted = np.argsort(setup.response_order(trials.task))[: 1 if trials.task.n_responses == 2 else None]
                parts += [np.array([trials.response == at, *(it[:, at] for it in predicted)]) for at in counted]
        observed, p, doubt = np.concatenate(parts, axis=1)
        for knot in np.eye(len(_KNOTS)):
            share = np.interp(p, _KNOTS, knot)
            if (n := share.sum()) >= 0.5:
                variance = max(share**2 @ (p * (1 - p)), share**2 @ (observed - p) ** 2)
                sums = {"predicted": share @ p, "observed": share @ observed, "error": np.sqrt(variance)}
                sums["allowed"] = _DOUBT_ALLOWED * share @ doubt + 0.25
                tables.append({"task": label, "n": n} | {name: value / n for name, value in sums.items()})
    table = pd.DataFrame(tables)
    gap, error, allowed = (table["observed"] - table["predicted"]).abs(), table.pop("error"), table.pop("allowed")
    reach = allowed - error * ndtri(LEVELS["responses"] / 2 / len(table))
    ends = {"lower": (table["predicted"] - reach).clip(0), "upper": (table["predicted"] + reach).clip(upper=1)}
    return table.assign(**ends, p=(2 * len(table) * ndtr((allowed - gap) / error)).clip(upper=1))


def _quantile_levels(task: str, predictions: np.ndarray, rounding: float) -> list[dict]:
    """A response that was rounded stands for a range of quantiles, and the check allows for half of that."""
    n, width = len(predictions), np.mean(rounding / bias_and_spread(predictions)[1])
    return [
        {
            "task": task,
            "n": n,
            "predicted": level,
            "observed": (predictions[:, BELOW] <= level).mean(),
            "error": np.sqrt(level * (1 - level) / n),
            "allowed": 0.005 + 0.25 / n + 0.2 * width * np.exp(-(ndtri(level) ** 2) / 2),
        }
        for level in (0.02, *_KNOTS[1:-1], 0.98)
    ]


def _responses(levels: pd.DataFrame) -> Verdict:
    worst = levels.loc[levels["p"].idxmin()]
    if worst["p"] >= LEVELS["responses"]:
        return Verdict(True, "At every level of left-out prediction, responses are about as frequent as predicted.")
    if worst["task"] == "estimation":
        return Verdict(
            False,
            f"{worst['observed']:.1%} of the estimates lie below their predicted {worst['predicted']:.0%} quantile "
            f"({_p(worst['p'])}). The observer misses something of their shape. Try log_scale, another rule or "
            "another encoding.",
        )
    where = f"In {worst['task']}, responses" if levels["task"].nunique() > 1 else "Responses"
    return Verdict(
        False,
        f"{where} that were predicted in {worst['predicted']:.1%} of trials came in {worst['observed']:.1%} "
        f"({_p(worst['p'])}). The observer misses something, such as lapses that favour one response, or noise that "
        "differs between trials (noise_by).",
    )


def _divergences(count: int, n_draws: int) -> Verdict:
    message = f"{count:,} of {n_draws:,} draws followed a divergent trajectory."
    if count <= MOST_DIVERGENT * n_draws:
        rejected = " Those trajectories were rejected. A few in a hundred are usual, as components narrow."
        return Verdict(True, message + rejected if count else message)
    return Verdict(
        False,
        f"{message} The sampler may miss very narrow peaks or very sharp boundaries. Compare a second seed, or give "
        "the widths or β a tighter prior.",
    )


def _answers(fit: Draws, trials: Trials, left_out: LeftOut) -> Iterator[Answers]:
    space, (person, condition) = fit.setup.space, fit.roster.locate(trials)
    order = np.lexsort((np.arange(len(trials)) if trials.row is None else trials.numbers, condition, person))
    edges = [0, *np.flatnonzero(np.diff(person[order]) | np.diff(condition[order])) + 1, len(order)]
    stimuli = space.to_model(stimuli_in(space.features, trials)).reshape(len(trials), -1)
    # Counts that were expanded into trials, and tables sorted by stimulus, say nothing of the order of the trials.
    steps = np.diff(stimuli[order], axis=0)
    is_sorted = (steps == 0).all(axis=1).sum() > 0.75 * len(steps) or (
        stimuli.shape[1] == 1 and max((steps >= 0).sum(), (steps <= 0).sum()) > 0.97 * len(steps)
    )
    if space.circular:
        angles = 2 * np.pi * stimuli[:, (is_circular := np.tile(space.is_circular, trials.task.n_stimuli))]
        stimuli = np.hstack([stimuli[:, ~is_circular], np.cos(angles) / 4, np.sin(angles) / 4])
    axes, is_in_order = principal_axes(stimuli), not is_sorted and np.diff(edges).max() >= _FEWEST_TRIALS
    for at in range(1 if trials.task.n_responses == 2 else trials.task.n_responses):
        if trials.task.is_estimation:  # as normal scores about ½, with lapses held to 3 SDs
            scores, ones = ndtri(left_out.probabilities[:, BELOW].clip(0.001, 0.999)), np.ones(len(trials))
            name, columns = "a higher estimate", (scores + 0.5, ones / 2, ones, ones, axes)
        else:
            p = left_out.probabilities[:, at]
            variance = p * (1 - p)
            weight = variance / (variance + 0.04)  # near certainty, the other response is a lapse
            name, columns = trials.responses[at], ((trials.outcome == at).astype(float), p, variance, weight, axes)
        each = [order[start:stop] for start, stop in pairwise(edges)]
        series = [Series(int(person[rows[0]]), *(column[rows] for column in columns)) for rows in each]
        yield Answers(name, series, trials.task.n_stimuli, bool(is_in_order))


def _verdict(
    fit: Draws, name: str, test: Callable[[Answers], list[Alarm]], answers: list[Answers], clean: str, remedy: str
) -> Verdict:
    if not answers:
        return Verdict(None, "Not tested, since the rows are too few, or sorted by stimulus and not in the order run.")
    findings = [found._replace(p=found.p * len(answers)) for each in answers for found in test(each)]
    worst = min(findings, key=lambda found: (found.p >= LEVELS[name], bool(found.people), found.p))
    if worst.p >= LEVELS[name]:
        return Verdict(True, f"{clean}.")
    people = dict.fromkeys(at for found in sorted(findings) if found.p < LEVELS[name] for at in found.people)
    names = [f'"{fit.roster.participants[at]}"' for at in people]
    names = names if len(names) <= 5 else [*names[:5], f"{len(names) - 5} more"]
    if worst.people:
        return Verdict(False, f"For {and_list(names)}, {worst.what} ({_p(worst.p)}). {remedy}")
    clearest = f" It shows by itself in {and_list(names)}." if names else ""
    return Verdict(False, f"{worst.what[0].upper()}{worst.what[1:]} ({_p(worst.p)}).{clearest} {remedy}")


def _in_anyone(scores: Scores, share: float, what: str) -> list[Alarm]:
    p = p_values(*scores.chi_square()) * len(scores.score) / share
    return [Alarm(float(p[at]), what, (int(at),)) for at in np.argsort(p)[: max(1, (p < 1).sum())]]


def _in_group(scores: Scores, share: float, what: str, alike: str | None = None) -> list[Alarm]:
    """An effect that people have alike, that each has in their own way, or that some person has."""
    if len(scores.score) == 1:
        return [Alarm(float(p_values(*scores.chi_square())[0]) / share, alike or what)]
    common, (statistics, freedom) = p_values(*scores.summed().chi_square())[0], scores.chi_square()
    return [
        Alarm(3 * float(common) / share, alike or what),
        Alarm(3 * float(p_values(statistics.sum(), freedom.sum())) / share, f"in ways that differ by person, {what}"),
        *_in_anyone(scores, share / 3, what),
    ]


def _drift(answers: Answers) -> list[Alarm]:
    """Whether a fixed term's weight differs between early and late trials, or the bias comes and goes."""

    def covariates(series: Series) -> np.ndarray:
        terms, time = fixed_terms(series), (np.arange(len(series.weight)) + 0.5) / len(series.weight)
        waves = -np.cos(np.pi * time[:, None] * np.arange(1, _N_WAVES + 1))  # the first suits a step or a ramp
        changes = [terms[:, 1:2] * waves[:, :1], terms[:, 2:] * waves[:, :1], terms[:, :1] * waves]
        return apart_from(np.hstack(changes), terms, series.variance)

    scores = Scores.of(answers.series, list(map(covariates, answers.series)))
    bias, name = scores.score.shape[1] - _N_WAVES, f'"{answers.response}"'
    leaning, sharpening = scores.score[:, bias].sum() > 0, scores.score[:, 0].sum() > 0
    of_bias, of_stimuli = (0.7, 0.2) if answers.n_stimuli == 1 else (0.2, 0.7)
    return [
        *_in_group(
            scores.only(slice(bias, bias + 1)),
            of_bias,
            f"the chance of {name} for the same stimuli changes over the trials",
            f"for the same stimuli, {name} becomes {'more' if leaning else 'less'} frequent over the trials",
        ),
        *_in_group(scores.only(slice(1, bias + 1)), of_stimuli, f"which stimuli get {name} changes over the trials"),
        *_in_group(
            scores.only(slice(1)),
            0.05,
            "the consistency of the responses changes over the trials",
            f"responses become {'more' if sharpening else 'less'} consistent over the trials",
        ),
        *_in_group(scores.only(slice(bias, None)), 0.05, f"the leaning towards {name} comes and goes over the trials"),
    ]


def _previous(answers: Answers) -> list[Alarm]:
    """Whether the last response or the last stimuli matter.

    A person's last response also helped to fit their bias, which makes a residual lean against it by about one trial's
    variance for each person. That much is forgiven.
    """
    rate = np.concatenate([series.observed for series in answers.series]).mean()

    def covariates(series: Series) -> np.ndarray:
        last = np.column_stack([2 * (series.observed - rate), series.stimuli])
        last = np.vstack([0 * last[:1], last[:-1]]) * series.weight[:, None]
        return np.hstack([last[:, :1], apart_from(last[:, 1:], fixed_terms(series), series.variance)])

    scores = Scores.of(answers.series, list(map(covariates, answers.series)))
    repeats, lean = scores.only(slice(1)), sum(2 * np.mean(it.variance * it.weight) for it in answers.series)
    if (total := repeats.score.sum()) < 0:
        repeats = repeats._replace(score=repeats.score + min(lean, -total) / len(repeats.score))
    alike = f'"{answers.response}" is {"more" if total > 0 else "less"} likely straight after the same response'
    return [
        *_in_group(repeats, 0.5, "responses depend on the previous response", alike),
        *_in_group(scores.only(slice(1, None)), 0.5, "responses depend on the previous trial's stimuli"),
    ]


def _people(answers: Answers) -> list[Alarm]:
    """Whether what someone's fit leaves over still follows the stimuli."""
    covariates = [np.hstack([fixed_terms(it), (it.stimuli**2 - 1) * it.weight[:, None]]) for it in answers.series]
    return _in_anyone(
        Scores.of(answers.series, covariates), 1, "responses follow the stimuli in a way that the fit misses"
    )


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
