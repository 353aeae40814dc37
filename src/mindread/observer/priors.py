"""What is assumed before the data, in the user's units."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Real
from typing import Any, cast

import numpy as np

from mindread.observer.families import CIRCLE, FIXED, LOG_GAMMA, LOGIT_BETA, NORMAL, PRIOR
from mindread.observer.layout import Layout
from mindread.observer.parameters import BLOCKS, POSITIVE, PROBABILITY, SIMPLEX, Block
from mindread.observer.space import FeatureSpace
from mindread.observer.stated import MAX_COMPONENTS, Mixture
from mindread.observer.tasks import UNIFORM
from mindread.runtime.errors import MindreadError, check_count

Prior = str | float

# The defaults, in units of each feature's range. `benchmarks/observer/default_priors.py` compares them with others.
DEFAULT_MEAN_SD = 0.3
DEFAULT_WIDTH = (0.07, 0.9)
DEFAULT_NOISE = (0.04, 0.8)
DEFAULT_MOTOR_NOISE = (0.03, 0.9)
DEFAULT_BIAS_SD = 0.1
_SHARED_SPREAD = 0.85  # of the SD of a log width, the part that features share, which makes round components likely
_LKJ_SHAPE = 2.0


@dataclass(frozen=True)
class Priors:
    """What is assumed before seeing the data. Pass it to `fit`, and check it with `plot_prior`.

    A distribution in a person's mind is modelled as a weighted sum of bell curves, called components. Write each prior
    as text, such as "normal(4, 1)", or give a number to fix the parameter.

    `mean`, `width` and `noise` are in the units of your stimuli, or of their natural log for a feature in `log_scale`.
    They also take a list with one entry for each feature. "The range" below is that of the bounds.

    Parameters
    ----------
    components : int, default 8
        The most bell curves that a distribution may have, from 1 to 32.
    weights : str, default "dirichlet(0.1)"
        The curves' shares of the whole: "dirichlet(concentration)" or "equal". A low concentration lets the fit switch
        off the curves that it does not need.
    mean : str, float or list, optional
        The centre of a curve: "normal(mean, sd)" or, for a circular feature, "uniform". The default is the middle of
        the bounds, with a standard deviation of 30% of the range.
    width : str, float or list, optional
        The standard deviation of a curve: "lognormal(median, sd of the log)" or "wishart(mean variance, degrees of
        freedom)". The default is lognormal, with 7% of the range and 0.9.
    noise : str, float or list, optional
        The standard deviation of the sensory noise that the person believes in, written as for `width`. The default is
        lognormal, with 4% of the range and 0.8.
    prior_bias : str, float or list of float, default "dirichlet(1.5)"
        The bias towards each response (π): "dirichlet(concentration)" or "beta(a, b)". Fix it with the first response's
        probability, or with a list of them all.
    inverse_temperature : str or float, default "lognormal(1, 0.6)"
        How consistently the person chooses (β): "lognormal(median, sd of the log)" or "gamma(shape, rate)".
    attention : str or float, default "beta(2.7, 0.3)"
        The share of trials on which the person attends (κ): "beta(a, b)".
    known : dict, optional
        Distributions to take as given, by name. Each is a `Mixture` or "uniform". In a study file, write a
        mixture as a table of its arguments.
    motor_noise : str or float, optional
        In estimation, the standard deviation of the error in making a response: "lognormal(median, sd of the log)" or
        "gamma(shape, rate)", in the units of `noise`. The default is lognormal, with 3% of the range and 0.9.
    comparison_bias : str or float, optional
        In comparison, how much larger the first stimulus seems: "normal(mean, sd)", in the units of `noise`. The
        default is 0, with a standard deviation of 10% of the range.
    encoding_weights : str or float, default "normal(0, 0.5)"
        With a "free" encoding, the size of each wave in the log of precision: "normal(mean, sd)".

    Examples
    --------
    These priors allow one peak near 4, in a person who always attends.

    >>> import mindread as mr
    >>> priors = mr.Priors(components=1, mean="normal(4, 1)", attention=1)
    >>> trials = mr.simulate(priors, "preference", 100, bounds=[(0, 10)])
    >>> mr.fit(trials, bounds=[(0, 10)], priors=priors).summary().loc["attention", "set_by"]
    'fixed'
    """

    components: int = 8
    weights: str = "dirichlet(0.1)"
    mean: Prior | Sequence[Prior] | None = None
    width: Prior | Sequence[Prior] | None = None
    noise: Prior | Sequence[Prior] | None = None
    prior_bias: Prior | Sequence[float] = "dirichlet(1.5)"
    inverse_temperature: Prior = "lognormal(1, 0.6)"
    attention: Prior = "beta(2.7, 0.3)"
    known: Mapping[str, Mixture | str] = field(default_factory=dict)
    motor_noise: Prior | None = None
    comparison_bias: Prior | None = None
    encoding_weights: Prior = "normal(0, 0.5)"

    def __post_init__(self) -> None:
        check_count("components", self.components, 1, MAX_COMPONENTS)
        for name, example in _EXAMPLES.items():
            _check_kind(name, getattr(self, name), example)
        try:
            known = {
                str(name): it if isinstance(it, Mixture) or it == UNIFORM else Mixture(**cast(Mapping, it))
                for name, it in self.known.items()
            }
        except (TypeError, AttributeError):
            raise MindreadError("known needs a mixture for each name: means, widths and perhaps weights.") from None
        object.__setattr__(self, "known", known)

    @classmethod
    def of(cls, priors: "Priors | str | Mapping | None") -> "Priors":
        """Make priors from a preset, with any changes.

        Parameters
        ----------
        priors : Priors, str, dict or None
            A preset's name: "default", "fish" or "cube". Or a dict of the options of `Priors`, in which "preset" may
            name the priors to start from.

        Returns
        -------
        Priors
            The priors.
        """
        if isinstance(priors, Priors):
            return priors
        if not isinstance(priors, str | Mapping | None):
            raise MindreadError(
                f'priors is a {type(priors).__name__}. Give "fish", "cube" or Priors(mean="normal(0, 1)").'
            )
        settings = {"preset": priors} if isinstance(priors, str) else dict(priors or {})
        preset, names = settings.pop("preset", "default"), [each.name for each in fields(cls)]
        if str(preset) not in _PRESETS:
            raise MindreadError(f'There are no priors called "{preset}". Choose one of: {", ".join(_PRESETS)}.')
        if unknown := [name for name in settings if name not in names]:
            raise MindreadError(f'There is no prior on "{unknown[0]}". Choose from: preset, {", ".join(names)}.')
        return replace(_PRESETS[preset], **settings)

    def settings(self) -> dict[str, object]:
        """Write the priors as plain values.

        Returns
        -------
        dict
            The options, which JSON can hold and `Priors.of` reads back.
        """
        return _plain(asdict(self))

    def filled_in(self, space: FeatureSpace) -> "Priors":
        """Internal: write out the defaults that follow from the bounds.

        Parameters
        ----------
        space : FeatureSpace
            The features and their bounds.

        Returns
        -------
        Priors
            These priors with no None left, in the user's units.
        """
        spans = list(zip(space.middle.tolist(), space.range.tolist(), strict=True))
        defaults: dict[str, Any] = {
            "mean": [
                UNIFORM if is_circular else f"normal({middle:.10g}, {DEFAULT_MEAN_SD * span:.10g})"
                for (middle, span), is_circular in zip(spans, space.is_circular, strict=True)
            ],
            "motor_noise": f"lognormal({DEFAULT_MOTOR_NOISE[0] * spans[0][1]:.10g}, {DEFAULT_MOTOR_NOISE[1]})",
            "comparison_bias": f"normal(0, {DEFAULT_BIAS_SD * spans[0][1]:.10g})",
            "width": [f"lognormal({DEFAULT_WIDTH[0] * span:.10g}, {DEFAULT_WIDTH[1]})" for _, span in spans],
            "noise": [f"lognormal({DEFAULT_NOISE[0] * span:.10g}, {DEFAULT_NOISE[1]})" for _, span in spans],
        }
        return replace(self, **{name: prior for name, prior in defaults.items() if getattr(self, name) is None})

    def sizes(self, distributions: Sequence[str]) -> tuple[int, ...]:
        """Internal: count components.

        Parameters
        ----------
        distributions : list of str
            Their names.

        Returns
        -------
        tuple of int
            The number of components in each.
        """
        return tuple(
            len(self._mixture(name).means) if name in self.known else self.components for name in distributions
        )

    def _mixture(self, name: str) -> Mixture:
        stated = self.known[name]
        assert isinstance(stated, Mixture)
        return stated

    def typical(self, block: Block) -> float:
        """Internal: choose a parameter's value for a task that has no data.

        Parameters
        ----------
        block : Block
            A block of one parameter.

        Returns
        -------
        float
            Its prior mean, or a log-normal's median, in the user's units.
        """
        family, first, *rest = _read(block.name, getattr(self, block.name), *block.families, signed=True)
        if family in ("gamma", "beta"):
            return first / (rest[0] if family == "gamma" else first + rest[0])
        return first

    def table(self, layout: Layout, space: FeatureSpace, distributions: Sequence[str]) -> np.ndarray:
        """Internal: write priors that are filled in as the compiled model reads them.

        Parameters
        ----------
        layout : Layout
            The model's coordinates.
        space : FeatureSpace
            The features and their bounds.
        distributions : list of str
            The names of the layout's mixtures.

        Returns
        -------
        ndarray of shape (coordinate,)
            The prior of each coordinate.
        """
        table = np.zeros(layout.size, PRIOR)
        for mixture, name in enumerate(distributions):
            if name in self.known:
                layout.write_mixture(table["a"], mixture, *self._mixture(name).in_model_units(space))
            else:
                self._set_placement(table, layout.fields(mixture), space)
                _set_covariance(table, layout.fields(mixture), space, "width", self.width)
        for level in range(layout.n_noise_levels):
            _set_covariance(table, layout.fields(layout.noise(level)), space, "noise", self.noise)
        table[layout.of_biases] = (NORMAL, 0, 1)  # their columns are scaled to suit
        for block, _, at in layout.slots:
            prior = getattr(self, block.name)
            is_simplex = block.transform is SIMPLEX
            table[at] = _simplex_rows(block, prior, len(at) + 1) if is_simplex else _row(block, prior, space)
        return table

    def _set_placement(self, table: np.ndarray, at: Any, space: FeatureSpace) -> None:
        if self.weights != "equal":
            _, concentration = _read("weights", self.weights, "dirichlet", fixed=False)
            table[at.weight] = (LOG_GAMMA, concentration, concentration) if at.weight.size > 1 else (FIXED, 0, 0)
        for i, prior in enumerate(_by_feature("mean", self.mean, len(space.features))):
            if prior == UNIFORM and space.is_circular[i]:
                table[at.mean[i]] = (CIRCLE, 0, 0)
                continue
            family, mean, *sd = _read("mean", prior, "normal", signed=True)
            centre = (mean - space.middle[i]) / space.range[i]
            table[at.mean[i]] = (NORMAL, centre, sd[0] / space.range[i]) if family else (FIXED, centre, 0)


def _simplex_rows(block: Block, prior: Any, n: int) -> list[tuple]:
    """A Dirichlet's stick-breaking shares are independent beta variables."""
    if isinstance(prior, str):
        _, *given = _read(block.name, prior, *block.families[: 2 if n == 2 else 1])
        shapes = np.broadcast_to(given, n)
        return [(LOGIT_BETA, shapes[j], shapes[j + 1 :].sum()) for j in range(n - 1)]
    shares = np.array([_read(block.name, share)[1] for share in np.atleast_1d(prior).tolist()])
    shares = np.append(shares, 1 - shares) if len(shares) == 1 else shares
    if len(shares) != n or shares.min() <= 0 or abs(shares.sum() - 1) > 1e-3:
        raise MindreadError(f"{block.name} is {prior}. Give {n} positive probabilities that sum to 1.")
    return [(FIXED, logit, 0) for logit in block.write(shares)]


def _row(block: Block, prior: Any, space: FeatureSpace) -> tuple:
    """The prior of each of a block's coordinates."""
    is_signed = block.transform is not POSITIVE and not (block.transform is PROBABILITY and isinstance(prior, str))
    family, first, *rest = _read(block.name, prior, *block.families, signed=is_signed)
    unit = block.unit(space.range)
    if family is None:
        if block.transform is PROBABILITY and not 0 <= first <= 1:
            raise MindreadError(f"{block.name} is {prior}. It is a probability, from 0 to 1.")
        return FIXED, block.write(first / unit).item(), 0
    if family == "lognormal":
        return NORMAL, np.log(first / unit), rest[0]
    if family == "normal":
        return NORMAL, first / unit, rest[0] / unit
    if family == "gamma":
        return LOG_GAMMA, first, rest[0] * unit
    return LOGIT_BETA, first, rest[0]


def _check_kind(name: str, prior: Any, example: str) -> None:
    """A prior is text or a number. Some take a list, and those in the features' units may be left to the bounds."""
    is_by_feature = name in ("mean", "width", "noise")
    is_list = isinstance(prior, list | tuple) or (isinstance(prior, np.ndarray) and prior.ndim == 1)
    if prior is None and (is_by_feature or any(block.has_units for block in BLOCKS if block.name == name)):
        return
    for each in prior if is_list and (is_by_feature or name == "prior_bias") else [prior]:
        if isinstance(each, bool) or not isinstance(each, str | Real):
            kind = "SciPy distribution" if type(each).__module__.startswith("scipy") else type(each).__name__
            raise MindreadError(f'The prior on {name} cannot be a {kind}. Write it as text, like "{example}".')


def _set_covariance(table: np.ndarray, at: Any, space: FeatureSpace, name: str, given: Any) -> None:
    """A Wishart of ν degrees of freedom has gamma variances, and independent LKJ((ν − D + 1)/2) correlations."""
    n = len(space.features)
    priors = [_read(name, prior, "lognormal", "wishart") for prior in _by_feature(name, given, n)]
    family = priors[0][0]
    if any(prior[0] != family for prior in priors):
        raise MindreadError(f"{name} mixes kinds of prior. Use one kind for all the features.")
    first, second = np.transpose([(*prior[1:], 0)[:2] for prior in priors])
    shape = _LKJ_SHAPE
    if family == "wishart":
        if np.ptp(second) or second[0] <= n - 1:
            raise MindreadError(
                f"{name}: a Wishart over {n} features needs one count of degrees of freedom above {n - 1}."
            )
        rows = [(LOG_GAMMA, second[0] / 2, rate) for rate in second * space.range**2 / (2 * first)]
        shape = (second[0] - n + 1) / 2
    else:
        shared = _SHARED_SPREAD * second.min() if n > 1 else 0
        table[at.scale] = (NORMAL if shared else FIXED, 0, 2 * shared)
        log_variances, spreads = 2 * np.log(first / space.range), 2 * np.sqrt(second**2 - shared**2)
        rows = [(NORMAL if family else FIXED, *row) for row in zip(log_variances, spreads, strict=True)]
    for i, row in enumerate(rows):
        table[at.variance[i]] = row
    for row, column in zip(at.correlation, np.tril_indices(n, -1)[1], strict=True):
        table[row] = (LOGIT_BETA, *[shape + (n - 2 - column) / 2] * 2) if family else (FIXED, 0, 0)


def _by_feature(name: str, given: Any, n: int) -> list[Any]:
    if isinstance(given, str | Real):
        return [given] * n
    if len(given) != n:
        raise MindreadError(f"{name} lists {len(given)} priors for {n} features.")
    return list(given)


def _read(name: str, prior: Any, *families: str, signed: bool = False, fixed: bool = True) -> tuple[Any, ...]:
    """(family, *parameters), or (None, value) for a number. Only a `signed` first parameter may be 0 or less."""
    family, values = None, [float(prior)] if fixed and isinstance(prior, Real) else []
    if match := re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", str(prior)):
        family = match[1].lower()
        try:
            values = [float(text) for text in match[2].split(",")]
        except ValueError:
            values = []
    fits = family in (None, *families) and len(values) == (1 if family in (None, "dirichlet") else 2)
    if not (fits and np.isfinite(values).all() and min(values[signed:], default=1) > 0):
        forms = [_FORMS[each] for each in families] + ["a number" if fixed else "equal"]
        raise MindreadError(f'{name} is "{prior}". Write {" or ".join(forms)}, with positive scales and shapes.')
    return family, *values


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


_EXAMPLES = {
    "weights": "dirichlet(0.1)",
    "mean": "normal(4, 1)",
    "width": "lognormal(0.5, 1)",
    "noise": "lognormal(0.2, 1)",
} | {block.name: block.example for block in BLOCKS}
_FORMS = {
    "normal": "normal(mean, sd)",
    "lognormal": "lognormal(median, sd of the log)",
    "wishart": "wishart(mean variance, degrees of freedom)",
    "gamma": "gamma(shape, rate)",
    "beta": "beta(a, b)",
    "dirichlet": "dirichlet(concentration)",
}
_PAPER = Priors(weights="equal", inverse_temperature="gamma(3, 3)")
_PRESETS = {
    "default": Priors(),
    "fish": replace(_PAPER, components=6, mean="normal(4.16, 1)", width="wishart(0.1, 4)", noise="wishart(0.02, 2)"),
    "cube": replace(
        _PAPER, components=8, mean=f"normal(0.5, {0.4**0.5})", width="wishart(0.1, 7)", noise="wishart(0.02, 4)"
    ),
}
