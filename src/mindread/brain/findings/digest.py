"""A result in brief: as it is printed, and its conclusions as summary.json holds them."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain.findings import wording
from mindread.brain.findings.outcome import Outcome
from mindread.brain.findings.verdict import Finding, added_finding, at_chance, headline, own_finding, predicts_nothing
from mindread.decoding.reliability import calibration_slope, predictive_values

_WIDTH = 100


def printed(result: Outcome) -> str:
    names, study = wording.score_names(result), result.study
    lines = [wording.describe(result), *map(_filled, headline(result)), ""]
    lines += wording.score_lines(result.scores, result.intervals, wording.own_p_values(result), names)
    lines += textwrap.wrap(wording.whose_scores(result), _WIDTH)
    lines += [_filled(f"{sentence}.") for sentence in modalities_alone(result)]
    if not predicts_nothing(result) and np.isfinite((slope := calibration_slope(study)).value):
        lines.append(f"Calibration slope: {with_interval('slope', *slope)}, where 1 is ideal.")
    if stated := result.settings.get("prevalence"):
        positive, negative = predictive_words(predictive_values(study, stated).iloc[0])
        lines += [f"At a prevalence of {100 * stated:.3g}%:", f"  Positive predictive value {positive}"]
        lines.append(f"  Negative predictive value {negative}")
    lines.append(wording.identification(result))
    return "\n".join(lines + [f"Left out: {count:,} with {reason}." for reason, count in result.left_out.items()])


def _filled(paragraph: str) -> str:
    """Lines that do not break inside "p = 0.01"."""
    return textwrap.fill(paragraph.replace(" = ", "\xa0=\xa0"), _WIDTH).replace("\xa0=\xa0", " = ")


def predictive_words(row: pd.Series) -> list[str]:
    """The positive and the negative predictive value, as percentages."""
    return [with_interval("accuracy", row[n], row[f"{n}_lower"], row[f"{n}_upper"], 1) for n in ("ppv", "npv")]


def with_interval(score: str, value: float, lower: float, upper: float, extra: int = 0, sign: str = "") -> str:
    """A value, and its interval if it has one."""
    text = wording.rounded(score, value, extra, sign)
    if np.isnan(lower):
        return text
    return f"{text} (95% interval {wording.rounded(score, lower, extra)} to {wording.rounded(score, upper, extra)})"


def modalities_alone(result: Outcome) -> list[str]:
    """A sentence, without its full stop, for each modality of several."""
    main, sentences = result.study.main_score, []
    name = wording.in_sentence(wording.score_names(result)[main])
    for model, row in result.study.comparisons.drop("confounds only", errors="ignore").iterrows():
        text = f"With {model}, the {name} is {wording.rounded(main, row[main])}"
        if "difference" in row:
            lead = with_interval(main, row["difference"], row["lower"], row["upper"], sign="+")
            text += f"; adding the rest changes it by {lead}"
        sentences.append(text)
    return sentences


def reported_predictive_values(result: Outcome) -> pd.DataFrame:
    """At the stated prevalence, if there is one, and then at the sample's own."""
    stated, own = result.settings.get("prevalence"), float(result.study.truth.mean())
    return predictive_values(result.study, [stated, own] if stated else [own])


def conclusions(result: Outcome) -> dict[str, Any]:
    def described(finding: Finding | None) -> dict[str, Any] | None:
        return None if finding is None else finding._asdict() | {"verdict": finding.verdict}

    values = reported_predictive_values(result).reset_index().to_dict("records") if result.kind == "binary" else []
    return {
        "answer": headline(result),
        "findings": {"added": described(added_finding(result)), "own": described(own_finding(result))},
        "at_chance": at_chance(result),
        "calibration_slope": calibration_slope(result.study)._asdict(),
        "predictive_values": values,
    }
