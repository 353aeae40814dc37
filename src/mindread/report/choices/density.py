"""Figures of a distribution and its peaks: a curve for each feature, and contours for each pair."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from scipy.ndimage import gaussian_filter

from mindread.choices.arguments import Bounds, Features, Label, StatedPriors
from mindread.choices.experiments.simulation import Observer
from mindread.choices.measures import views
from mindread.choices.measures.base import LIKELY
from mindread.choices.measures.peaks import blurred
from mindread.choices.model.estimates import bias_and_spread
from mindread.choices.model.setup import Setup
from mindread.choices.result import Fit
from mindread.choices.trials import Trials
from mindread.observer.beliefs.circle import unrolled
from mindread.observer.space import FeatureSpace
from mindread.report.choices.axes import (
    along,
    band,
    condition_colours,
    fade_untested,
    feature_axis,
    legend,
    plane_axes,
    show_stimuli,
)
from mindread.report.style import GREY, INK, new_figure, styled
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator

_SHARES = (0.9, 0.7, 0.5, 0.25)  # of the mass, inside each contour
_N_STEPS = 201
_MOST_PAIRED = 5  # features


@styled
def plot_density(
    fit: Fit, of: Label | None = None, *, participant: Label | None = None, truth: Observer | None = None
) -> Figure:
    """Draw the inferred distribution and its peaks, beside the prior's and above the stimuli that were shown.

    Each condition has its own curve. It has a 90% band, unless a group's band would be too narrow.

    With several features, each pair of the first five has a panel. Its contours hold 25%, 50%, 70% and 90% of the
    distribution, and fade where nothing was tested. They are blurred by the person's sensory noise, as choices see
    them, unless a task tells the noise from the distribution.

    Parameters
    ----------
    fit
        As in `choices_report`.
    of : str, optional
        The name of one distribution to draw. The default is all of them.
    participant
        As in `Fit.density`.
    truth : Observer, optional
        A simulated person, whose true distribution is drawn too.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Write it to a file with its `savefig`.

    Examples
    --------
    >>> import mindread as mr
    >>> person = mr.Observer(mr.Mixture([4.0], 0.8), bounds=[(0, 10)], noise=0.2)
    >>> fit = mr.fit(mr.simulate(person, "preference", 300), bounds=[(0, 10)])
    >>> mr.plot_density(fit, truth=person).savefig("density.png")
    """
    n = len(fit.setup.space.features)
    mixtures = range(len(fit.setup.distributions)) if of is None else [fit.setup.mixture(of)]
    if not mixtures:
        raise MindreadError("Every distribution in this fit is uniform, so there is no density to draw.")
    if fit.setup.is_blind:
        raise MindreadError(fit.quantities.reasons["distribution"])
    pairs = list(combinations(range(min(n, _MOST_PAIRED)), 2))
    figure, panels = _canvas(n, len(pairs), len(mixtures))
    for panel, mixture in zip(panels, mixtures, strict=False):
        if len(fit.distributions) > 1:
            panel.suptitle(f"Distribution of “{fit.distributions[mixture]}”", x=0.02, ha="left", fontsize=10.5)
        if n == 1 and fit.setup.space.circular:
            cells = panel.add_gridspec(1, 2, width_ratios=[1.9, 1])
            _draw_feature(panel.add_subplot(cells[0]), fit, mixture, 0, participant, truth)
            _draw_circle(panel.add_subplot(cells[1], projection="polar"), fit, mixture, participant)
            continue
        planes, lines = _axes(panel, n, len(pairs))
        for i, ax in enumerate(lines):
            _draw_feature(ax, fit, mixture, i, participant, truth)
        for pair, ax in zip(pairs, planes, strict=True):
            _draw_pair(ax, fit, mixture, pair, participant)
    legend(figure)
    return figure


@styled
def plot_prior(
    trials: Fit | Trials,
    priors: StatedPriors | None = None,
    *,
    bounds: Bounds | None = None,
    log_scale: Features = (),
    **options: Features | None,
) -> Figure:
    """Draw what is assumed before the data: some distributions from the prior, and the responses that it expects.

    Parameters
    ----------
    trials : Fit or Trials
        A fit, whose own options are used. Or trials, which need no responses.
    priors, bounds, log_scale
        As in `fit`.
    **options : str or list of str
        `circular`, `percept`, `rule` and `encoding`, which `fit` describes.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if isinstance(trials, Fit):
        setup, trials = trials.setup, trials.trials[0]
    else:
        setup = Setup.of([trials], bounds, log_scale, priors, checked=True, **options)
    features = setup.space.features
    x = views.prior_draws(setup, 4000 if len(features) == 1 else 400)
    shown = [(mixture, i) for mixture in range(len(setup.distributions)) for i in range(len(features))]
    shown = [] if setup.is_blind else shown[:5]
    rows = 1 + len(shown) // 4
    figure = new_figure(9, 2.9 * rows)
    axes = [figure.add_subplot(rows, 3 if rows > 1 else len(shown) + 1, at + 1) for at in range(len(shown) + 1)]
    for ax, (mixture, i) in zip(axes, shown, strict=False):
        positions, draws = along(setup.space, _N_STEPS)[1], curves(setup, x, mixture, i)
        band(ax, positions[:, i], draws, GREY, None, linestyle=":")
        ax.plot(positions[:, i], draws[:5].T, lw=1.1)
        ax.set(
            title=f'Five draws of "{setup.distributions[mixture]}"',
            ylabel=density_label(setup.space, i),
            ylim=(0, None),
        )
        feature_axis(ax, setup.space, i)
    some = trials[generator(0, "trials").permutation(len(trials))[:500]]
    if trials.task.is_estimation:
        biases = bias_and_spread(setup.probabilities(x[:400], some))[0].ravel() * setup.space.range[0]
        axes[-1].hist(biases, 41, range=np.array([-0.4, 0.4]) * setup.space.range[0], density=True, color=GREY)
        axes[-1].set(title="Expected responses", xlabel="bias of an estimate", ylabel="density of trials")
        return figure
    axes[-1].hist(setup.probabilities(x[:400], some)[:, :, 0].ravel(), 20, range=(0, 1), density=True, color=GREY)
    axes[-1].set(
        title="Expected responses", xlabel=f'probability of "{trials.responses[0]}"', ylabel="density of trials"
    )
    return figure


def curves(setup: Setup, x: np.ndarray, mixture: int, i: int, blur: float = 0) -> np.ndarray:
    """(observer, step) one feature's density. On a log scale it is per unit of the log, so that area is mass."""
    steps = along(setup.space, _N_STEPS)[0]
    return views.marginal(_in_box(setup, x, mixture, blur), [i], steps) / setup.space.range[i]


def _in_box(setup: Setup, x: np.ndarray, mixture: int, blur: float) -> tuple[np.ndarray, ...]:
    return unrolled(*blurred(setup, x, mixture, blur), setup.space.is_circular)


def density_label(space: FeatureSpace, i: int) -> str:
    return f"density per unit of {'ln ' if space.is_log[i] else ''}{space.features[i]}"


def is_blurred(setup: Setup) -> bool:
    return len(setup.space.features) > 1 and not setup.determines_noise


def _draw_feature(ax: Axes, fit: Fit, mixture: int, i: int, participant: Label | None, truth: Observer | None) -> None:
    setup, space, conditions = fit.setup, fit.setup.space, fit.conditions_of(participant)
    curve, positions = partial(curves, mixture=mixture, i=i, blur=is_blurred(setup)), along(space, _N_STEPS)[1][:, i]
    n_draws, alpha = 2000 if len(space.features) == 1 else 500, 0.2 if fit.quantities.has_honest_bands else 0
    band(ax, positions, curve(setup, views.prior_draws(setup, 2 * n_draws)), GREY, "prior", alpha=0.13, linestyle=":")
    n_draws, top = views.n_averaged(fit, participant, n_draws), 0.0
    for colour, condition in zip(condition_colours(len(conditions)), conditions, strict=True):
        draws = fit.average(partial(curve, setup), participant, condition, n_draws)
        top = max(top, band(ax, positions, draws, colour, condition or "posterior", alpha))
        for peak in _likely_peaks(fit, mixture, participant, condition):
            _mark(ax, peak[:, [i]], colour)
    if fit.distributions[mixture] in fit.quantities.peaks:
        ax.plot([], [], "o-", color=INK, ms=4, lw=1.4, label="peak")
    if truth is not None:
        stated, x = truth.model(())
        true = curve(stated, x, mixture=stated.mixture(fit.distributions[mixture]))[0]
        ax.plot(along(stated.space, _N_STEPS)[1][:, i], true, "--", color=INK, lw=1.4, label="truth")
        top = max(top, true.max())
    feature_axis(ax, space, i)
    ax.set_ylabel(density_label(space, i) if len(space.features) == 1 else "density")
    show_stimuli(ax, views.tested(fit, participant)[:, i], space, i, 1.16 * top)


def _draw_circle(ax: Any, fit: Fit, mixture: int, participant: Label | None) -> None:
    """The mean density around one period, over a ring at the density of a uniform distribution."""
    setup, conditions, angles = fit.setup, fit.conditions_of(participant), np.linspace(0, 2 * np.pi, _N_STEPS)
    ax.plot(angles, np.full(_N_STEPS, 1 / setup.space.range[0]), ":", color=GREY)
    for colour, condition in zip(condition_colours(len(conditions)), conditions, strict=True):
        draws = fit.average(partial(curves, setup, mixture=mixture, i=0), participant, condition, 300)
        ax.plot(angles, draws.mean(axis=0), color=colour)
    ax.set_xticks(
        np.arange(4) * np.pi / 2, [f"{value:g}" for value in fit.bounds[0, 0] + np.arange(4) / 4 * setup.space.range[0]]
    )
    ax.set(yticks=[], ylim=(0, None), rorigin=-0.4 * ax.get_ylim()[1])


def _draw_pair(ax: Axes, fit: Fit, mixture: int, pair: tuple[int, int], participant: Label | None) -> None:
    setup, conditions, stimuli = fit.setup, fit.conditions_of(participant), views.tested(fit, participant)
    steps, positions = along(setup.space, 71)
    grid, shares = (positions[:, pair[0]], positions[:, pair[1]]), _SHARES if len(conditions) == 1 else [0.5]
    for colour, condition in zip(condition_colours(len(conditions)), conditions, strict=True):
        x = fit.mixed(fit.members(*fit.locate(participant, condition)), max(100, 500 // len(conditions)))
        total = views.marginal(_in_box(setup, x, mixture, is_blurred(setup)), pair, steps).sum(axis=0)
        mass = gaussian_filter(
            total, 1.2, mode=["wrap" if setup.space.is_circular[i] else "nearest" for i in pair]
        ).T  # some of the draws have very narrow components
        ordered = np.sort(mass.ravel())[::-1]
        levels = np.unique(ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), shares)])
        for level in levels:
            ax.contourf(*grid, mass, [level, np.inf], colors=[colour], alpha=0.18)
        ax.contour(*grid, mass, levels, colors=[colour], linewidths=0.8 if len(shares) > 1 else 1.5)
        for peak in _likely_peaks(fit, mixture, participant, condition):
            _mark(ax, peak[:, pair], colour)
    shown = np.unique(stimuli[:: len(stimuli) // 1200 + 1], axis=0)
    ax.plot(*shown[:, pair].T, ".", color=INK, ms=3, mew=0, alpha=min(0.7, 0.15 + 100 / len(shown)), zorder=4)
    fade_untested(ax, setup.space, pair, stimuli)
    plane_axes(ax, setup.space, pair)


def _likely_peaks(fit: Fit, mixture: int, participant: Label | None, condition: Any) -> list[np.ndarray]:
    """Each one's median, lower and upper end (3, feature)."""
    if (name := fit.distributions[mixture]) not in fit.quantities.peaks:
        return []
    table = fit.peaks(name, participant=participant, condition=condition)
    likely = table[table["probability"] >= LIKELY].groupby("peak")
    peaks, space = [rows[["median", "lower", "upper"]].to_numpy().T for _, rows in likely], fit.setup.space
    return [np.where(space.is_circular, peak.clip(*space.bounds.T), peak) for peak in peaks]


def _mark(ax: Axes, peak: np.ndarray, colour: Any) -> None:
    """A peak and its intervals: in a plane as a cross, and along one feature as a bar at the top."""
    look: dict[str, Any] = {"color": INK, "zorder": 5, "clip_on": False}
    if peak.shape[1] == 1:
        peak = np.column_stack([peak, np.full(3, 0.96)])
        look |= {"color": colour, "transform": ax.get_xaxis_transform()}
    (x, y), (left, low), (right, high) = peak
    ax.plot([left, right, np.nan, x, x], [y, y, np.nan, low, high], lw=1.4, **look)
    ax.plot(x, y, "o", ms=6, mfc=colour, mec="white", mew=0.8, **look)


def _canvas(n_features: int, n_pairs: int, n_panels: int) -> tuple[Figure, list[SubFigure]]:
    columns = min(n_panels, 2) if n_features == 1 else 1
    height = {1: 3.7, 2: 4.6}.get(n_features, 2.7 * -(-n_pairs // 3) + 1.9 * -(-n_features // 3) + 0.4)
    rows = -(-n_panels // columns)
    figure = new_figure(9, rows * height)
    return figure, list(figure.subfigures(rows, columns, squeeze=False).flat)


def _axes(panel: SubFigure, n_features: int, n_pairs: int) -> tuple[list[Axes], list[Axes]]:
    """Axes for each pair of features, and for each feature."""
    if n_features == 1:
        return [], [panel.add_subplot()]
    if n_features == 2:
        cells = panel.add_gridspec(2, 2, width_ratios=[1.15, 1])
        return [panel.add_subplot(cells[:, 0])], [panel.add_subplot(cells[at, 1]) for at in range(2)]
    above, below = -(-n_pairs // 3), -(-n_features // 3)
    cells = panel.add_gridspec(above + below, 3, height_ratios=[1.7] * above + [1] * below)
    planes = [panel.add_subplot(cells[divmod(at, 3)]) for at in range(n_pairs)]
    return planes, [panel.add_subplot(cells[divmod(3 * above + at, 3)]) for at in range(n_features)]
