"""What a report says of estimates and comparisons, and of what their design cannot tell apart."""

import numpy as np

from mindread.choices.measures import views
from mindread.choices.measures.digits import number
from mindread.choices.result import Fit
from mindread.observer.tasks import CHOICE, ESTIMATION
from mindread.report.page import Check

_RULES = {
    "mean": "the mean of the belief",
    "median": "the median of the belief",
    "softmax": "a draw from the belief to the power β",
}
_ENCODINGS = {
    "even": "equally precise everywhere",
    "efficient": "precise in proportion to the distribution's density",
    "free": "of a precision that varies smoothly, and was inferred",
}


def has_estimates(fit: Fit) -> bool:
    """Whether the observer forms estimates, as it does in comparison too."""
    return any(task.kind != CHOICE for task in fit.setup.tasks)


def is_confounded(fit: Fit) -> bool:
    """Whether P is seen only through estimates at one noise level, where another encoding or rule can mimic it."""
    setup = fit.setup
    is_inferred = any(name not in fit.priors.known for name in fit.distributions) and not setup.is_blind
    return is_inferred and CHOICE not in setup.layout.kinds and len(setup.noise_levels) == 1


def proviso(fit: Fit) -> str:
    """What goes after "distribution" in a sentence about it."""
    perception = fit.setup.perception
    return (
        f", if the encoding is {perception.encoding} and the rule is “{perception.rule}”," if is_confounded(fit) else ""
    )


def bias(fit: Fit, condition: str | None) -> list[str]:
    """The largest clear bias each way, at the noise level that has the largest, as the end of a sentence."""
    if ESTIMATION not in fit.setup.layout.kinds:
        return []
    space, (stimuli, _, levels, _) = fit.setup.space, views.left_out_of(fit, ESTIMATION, None, condition)
    if not len(stimuli):
        return []
    low, high = np.quantile(space.to_model(stimuli), [0.01, 0.99])
    steps = np.linspace(low, high, 61)
    points, names = space.to_user(steps[:, None])[:, 0], [fit.setup.noise_levels[at] for at in np.unique(levels)]
    curves = {name: views.estimate_curves(fit, points, None, condition, name) for name in names}
    level = max(curves, key=lambda name: np.abs(curves[name][0].mean(axis=0)).max())
    ends = space.to_user((steps + np.quantile(curves[level][0], [0.5, 0.05, 0.95], axis=0))[..., None])[..., 0] - points
    parts, span = [], float(np.ptp(points))
    for side, word in ((1, "high"), (-1, "low")):
        at = (side * ends[0]).argmax()
        median, (lower, upper) = side * ends[0, at], np.sort(side * ends[1:, at])
        if lower > 0:
            median, lower, upper = (number(value, 10 * (upper - lower)) for value in (median, lower, upper))
            place = f"{space.features[0]} = {number(points[at], span)}"
            parts.append(f"too {word} by up to {median} (90% interval {lower} to {upper}) at {place}")
    spread = number(float(np.median(curves[level][1])) * space.range[0])
    where, scale = f" at noise level “{level}”" if level else "", " in the natural log" if space.log_scale else ""
    found = f"are {', and '.join(parts)}" if parts else "show no clear bias"
    return [f"estimates{where} {found}, with an SD of about {spread}{scale}."]


def design_check(fit: Fit) -> list[Check]:
    if not has_estimates(fit) or fit.setup.is_blind:
        return []
    if is_confounded(fit):
        return [Check("This design does not tell the distribution from the encoding or the rule", None, caveat(fit))]
    message = (
        "The distribution is seen in more than one way, by noise level or by task, which helps to tell it from the "
        "encoding and the rule. This fit assumed one of each, so set it beside fits with the others, in compare."
    )
    return [Check("The distribution, the encoding and the rule", None, message)]


def caveat(fit: Fit) -> str:
    if fit.setup.is_blind:
        return fit.quantities.reasons["distribution"]
    if not is_confounded(fit):
        return ""
    return (
        "With one noise level, the distribution trades against the encoding and the rule: another of either can give "
        "much the same responses from a different distribution, even one with its peaks in other places. Its width "
        "also trades against how the spread is shared between sensory and motor noise. The bias and "
        "the spread do not depend on this. To tell them apart, vary the noise (noise_by), and compare the fits."
    )


def methods(fit: Fit) -> list[str]:
    setup, perception, sentences = fit.setup, fit.setup.perception, []
    if setup.space.circular:
        sentences.append(f"In {' and '.join(setup.space.circular)}, which is circular, the Gaussians were wrapped.")
    if has_estimates(fit):
        sentences.append(
            f"Each stimulus gave a noisy percept, {_ENCODINGS[perception.encoding]}, and its estimate was "
            f"{_RULES[perception.rule]}. The likelihood integrates over the percepts."
        )
    if perception.percept == "noisy" and CHOICE in setup.layout.kinds:
        sentences.append("The probability of a choice was averaged over noisy percepts of its stimuli.")
    return sentences
