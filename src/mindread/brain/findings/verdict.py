"""What a study shows. The report, the terminal and summary.json all take their verdict from here.

Without confounds the question is whether the images predict. With them there are two others: what the images add to
the confounds, which comes first, and whether they predict once the confounds are removed from them.
"""

from typing import Literal, NamedTuple

from mindread.brain.findings.outcome import Outcome
from mindread.brain.findings.wording import (
    chance,
    has_confounds_in_model,
    in_sentence,
    p_text,
    rounded,
    score_names,
    sources,
    spoken,
)
from mindread.brain.maps.regions import ALPHA
from mindread.files.cells import and_list

Verdict = Literal["shown", "mixed", "not shown"]
_RELIABLE = 0.5


class Finding(NamedTuple):
    """A score or a difference in one, against the value `nothing` that it has if the images are of no use."""

    score: str
    value: float
    lower: float
    upper: float
    p: float | None  # None unless there were permutations enough to reach 0.05
    nothing: float

    @property
    def verdict(self) -> Verdict:
        """Shown if the interval and any test agree on it. The interval is the more cautious, so they may not."""
        if not self.value > self.nothing or (self.p is not None and self.p > ALPHA):
            return "not shown"
        if self.lower > self.nothing:
            return "shown"
        return "not shown" if self.p is None else "mixed"

    def number(self, value: float, sign: str = "") -> str:
        """With decimals enough to show on which side of `nothing` the finding and its interval lie."""
        for extra in range(3):
            texts = {rounded(self.score, each, extra) for each in (self.value, self.lower, self.upper)}
            if rounded(self.score, self.nothing, extra) not in texts:
                return rounded(self.score, value, extra, sign)
        return rounded(self.score, value, 1, sign)

    @property
    def interval(self) -> str:
        return f"95% interval {self.number(self.lower)} to {self.number(self.upper)}"

    @property
    def evidence(self) -> str:
        return self.interval if self.p is None else f"{self.interval}; {p_text(self.p)} by permutation"


def can_test(result: Outcome) -> bool:
    return 1 / (len(result.study.null) + 1) <= ALPHA


def own_finding(result: Outcome) -> Finding:
    """The main score of the images, apart from any confounds."""
    main = result.study.main_score
    p = result.p_values[main] if can_test(result) else None
    return Finding(main, result.scores[main], *result.intervals[main], p, chance(result))


def added_finding(result: Outcome) -> Finding | None:
    """The score of the confounds and the images, less that of the confounds."""
    table = result.study.added_value
    if table is None:
        return None
    name = result.study.main_score if result.classes else "r2"
    row = table.loc[name]
    p = float(row["p"]) if can_test(result) else None
    return Finding(name, float(row["difference"]), float(row["lower"]), float(row["upper"]), p, 0.0)


def at_chance(result: Outcome) -> bool:
    """Whether the model that the maps come from has failed to show that it finds anything in the images."""
    added = added_finding(result) if has_confounds_in_model(result) else None
    return (added or own_finding(result)).verdict == "not shown"


def predicts_nothing(result: Outcome) -> bool:
    """Whether the predictions are at chance, with no confounds in the model to carry them."""
    return at_chance(result) and not has_confounds_in_model(result)


def headline(result: Outcome) -> list[str]:
    """A paragraph for each question that the study answers, the chief one first."""
    added = added_finding(result)
    if added is None:
        return [
            _predicts(result),
            *([_confounds_in_format_1(result)] if "confounds only" in result.study.comparisons.index else []),
            *_ceiling(result),
        ]
    return [_adds(result, added), _predicts(result) if result.classes else _partial(result), *_ceiling(result)]


def _ceiling(result: Outcome) -> list[str]:
    """What the uncertainty of a target that a fit estimated does to the score."""
    if (reliability := result.settings.get("target_reliability")) is None:
        return []
    text = (
        f"Each person's {result.settings['label']} is itself an estimate. Given its uncertainty, its reliability is "
        f"{reliability:.2f}, which is about the highest R² that any predictor could reach."
    )
    if reliability < _RELIABLE:
        return [
            f"{text} So these trials hardly tell people apart, and a null result says little. Give each more trials."
        ]
    if own_finding(result).verdict == "shown" and not result.settings["confounds"]:
        text += (
            f" Allowing for that, the R² for the true values is about {min(result.scores['r2'] / reliability, 1):.2f}."
        )
    return [text]


def _task(result: Outcome) -> tuple[str, str]:
    """A verb and its object."""
    label, classes = result.settings["label"], spoken(result)
    if result.kind == "binary":
        return "tell", f"{classes[1]} from {classes[0]}"
    return ("tell", f"the {len(classes)} classes of {label} apart") if classes else ("predict", label)


def _judged(finding: Finding, claim: str, nothing: str) -> str:
    """`claim` as far as the finding bears it out. `nothing` is what to call the value of no use."""
    if finding.verdict == "shown":
        return f"{claim[0].upper()}{claim[1:]}."
    if finding.verdict == "mixed":
        return f"The evidence is mixed that {claim}: the permutation test says so, but the interval includes {nothing}."
    return f"This study does not show that {claim}."


def _discord(finding: Finding, nothing: str) -> str:
    """Why a figure that looks like a finding is not taken for one."""
    if finding.verdict != "not shown" or finding.p is None:
        return ""
    if finding.lower > finding.nothing:
        return f" The interval lies above {nothing}, but shuffled labels did as well too often."
    if finding.p <= ALPHA:
        return f" Shuffled labels did worse still, but the result itself is no better than {nothing}."
    return ""


def _adds(result: Outcome, added: Finding) -> str:
    assert result.study.added_value is not None
    (verb, what), inputs, row = _task(result), sources(result), result.study.added_value.loc[added.score]
    claim = f"{inputs} add to {and_list(result.settings['confounds'])} in {verb}ing {what}"
    text = (
        f"{_judged(added, claim, 'no gain')} The {in_sentence(score_names(result)[added.score])} is "
        f"{added.number(float(row['confounds']))} from the confounds alone and {added.number(float(row['both']))} with "
        f"{inputs} too, a difference of {added.number(added.value, '+')} ({added.evidence}).{_discord(added, 'zero')}"
    )
    shortfall = chance(result) - float(row["confounds"])
    if added.verdict != "not shown" and shortfall > added.value / 4:
        share = "All" if shortfall >= added.value else "Part"
        text += f" {share} of that only makes up for the confounds alone scoring below chance."
    return text


def _partial(result: Outcome) -> str:
    assert result.study.added_value is not None
    own, inputs, errors = own_finding(result), sources(result), result.study.added_value.loc["mae"]
    share = f"{own.value:.0%}" if own.value >= 0.005 else "under 1%" if own.value > 0 else "none"
    return (
        f"Of the variance that the confounds leave, {inputs} explain {share} in new cases (partial R² "
        f"{own.number(own.value)}, {own.interval}). The average error is {rounded('mae', float(errors['confounds']))} "
        f"from the confounds alone and {rounded('mae', float(errors['both']))} with {inputs} too."
    )


def _predicts(result: Outcome) -> str:
    own, inputs, (verb, what) = own_finding(result), sources(result), _task(result)
    value = own.number(own.value)
    if result.settings["confounds"]:
        inputs += ", with the confounds removed from them,"
    claim = f"{inputs} {verb} {what} better than chance" if own.verdict == "shown" else f"{inputs} can {verb} {what}"
    if result.kind == "binary":
        detail = (
            f"Given one new case of each, the model ranks the two correctly {own.value:.0%} of the time, where chance "
            f"is 50% (AUC {value}, "
        )
    elif result.kind == "multiclass":
        detail = (
            f"Where chance is {100 * own.nothing:.3g}%, the model names the right one for {value} of new cases, "
            "averaged over the classes ("
        )
    else:
        explains = f"{own.value:.0%}" if own.value > 0 else "none"
        detail = (
            f"The model explains {explains} of its variance in new cases, and is off by "
            f"{rounded('mae', result.scores['mae'])} on average ({score_names(result)['r2']} {value}, "
        )
    return f"{_judged(own, claim, 'chance')} {detail}{own.evidence}).{_discord(own, 'chance')}"


def _confounds_in_format_1(result: Outcome) -> str:
    main, confounds = result.study.main_score, and_list(result.settings["confounds"])
    name, value = in_sentence(score_names(result)[main]), result.study.comparisons[main]["confounds only"]
    return (
        f"From the confounds alone ({confounds}), the {name} is {rounded(main, value)}. The version that saved this "
        f"result removed them as straight lines and offsets, and did not measure what {sources(result)} add to them. "
        "Run the study again for that."
    )
