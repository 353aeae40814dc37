"""Figures of a distribution: a curve with bands for one feature, and pairwise views for more."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from mindread.choices import views
from mindread.choices.result import Fit
from mindread.choices.setup import Setup
from mindread.choices.simulation import Observer
from mindread.choices.trials import Trials
from mindread.observer.space import Space
from mindread.report.style import COLOURS, GREY, INK, new_figure, styled
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator

_SHARES = (0.9, 0.7, 0.5, 0.25)  # of the mass, inside each contour


@styled
def plot_density(fit: Fit, of: Any = None, *, participant: Any = None, truth: Observer | None = None) -> Figure:
    """The posterior mean density with its 90% band, beside the prior's and above the stimuli that were shown.

    Each condition has its own curve. With several features, each pair is shown by contours that hold 25%, 50%, 70% and
    90% of the mass. `truth` adds a simulated observer's own density.
    """
    setup, n = fit.setup, len(fit.setup.space.features)
    mixtures = range(len(setup.distributions)) if of is None else [setup.mixture(of)]
    if not mixtures:
        raise MindreadError("Every distribution in this fit is uniform, so there is no density to draw.")
    conditions, stimuli = conditions_of(fit, participant), views.tested(fit, participant)
    n_draws, prior = (2000, views.prior_draws(setup, 4000)) if n == 1 else (400, views.prior_draws(setup))
    figure, panels = _canvas(n, len(mixtures))
    for panel, mixture in zip(panels, mixtures, strict=False):
        name, (positions, densities) = setup.distributions[mixture], views.marginals(setup, mixture)
        axes = _corner(panel, setup.space, f'Distribution of "{name}"' if len(setup.distributions) > 1 else None)
        _marginal_bands(axes, positions, densities(prior), GREY, "prior", alpha=0.13, linestyle=":")
        top = np.zeros(n)
        for colour, condition in zip(condition_colours(len(conditions)), conditions, strict=True):
            draws = fit.average(densities, participant, condition, n_draws)
            top = np.maximum(top, _marginal_bands(axes, positions, draws, colour, condition or "posterior"))
            if n > 1:
                x = fit.mixed(fit.members(*fit.locate(participant, condition)), n_draws)
                _contours(axes, positions, views.pair_masses(setup, x, mixture), colour, len(conditions) == 1)
        if truth is not None:
            stated, x = truth.model(())
            for i, curve in enumerate(views.marginals(stated, stated.mixture(name))[1](x).reshape(n, -1)):
                axes[i, i].plot(views.marginals(stated, 0)[0][:, i], curve, "--", color=INK, lw=1.4, label="truth")
                top[i] = max(top[i], curve.max())
        for i in range(n):
            show_stimuli(axes[i, i], stimuli[:, i], setup.space, i, 1.08 * top[i])
        shown = np.unique(stimuli[:: len(stimuli) // 1500 + 1], axis=0)
        for i, j in np.transpose(np.tril_indices(n, -1)).tolist():
            axes[i, j].plot(shown[:, j], shown[:, i], ".", color=INK, ms=2.5, mew=0, alpha=min(0.6, 250 / len(shown)))
    _legend(figure, axes[0, 0], n)
    return figure


@styled
def plot_prior(
    trials: Fit | Trials, priors: Any = None, *, bounds: Any = None, log_scale: Sequence[str] = ()
) -> Figure:
    """What is assumed before the data: a few densities from the prior, and the responses that it expects.

    Give a fit, or trials (the responses may be left out) with the options that `fit` would get.
    """
    if isinstance(trials, Fit):
        setup, trials = trials.setup, trials.trials[0]
    else:
        setup = Setup.of([trials], bounds, log_scale, priors)
    features = setup.space.features
    x = views.prior_draws(setup, 4000 if len(features) == 1 else 400)
    shown = [(mixture, i) for mixture in range(len(setup.distributions)) for i in range(len(features))][:5]
    rows = 1 + len(shown) // 4
    figure = new_figure(9, 2.9 * rows)
    axes = [figure.add_subplot(rows, 3 if rows > 1 else len(shown) + 1, at + 1) for at in range(len(shown) + 1)]
    for ax, (mixture, i) in zip(axes, shown, strict=False):
        positions, densities = views.marginals(setup, mixture)
        draws = densities(x).reshape(len(x), len(features), -1)[:, i]
        band(ax, positions[:, i], draws, GREY, None, linestyle=":")
        ax.plot(positions[:, i], draws[:5].T, lw=1.1)
        ax.set(title=f'Five draws of "{setup.distributions[mixture]}"', ylabel="density", ylim=(0, None))
        feature_axis(ax, setup.space, i)
    some = trials[generator(0, "trials").permutation(len(trials))[:500]]
    axes[-1].hist(setup.probabilities(x[:400], some)[:, :, 0].ravel(), 20, range=(0, 1), density=True, color=GREY)
    axes[-1].set(
        title="Expected responses", xlabel=f'probability of "{trials.responses[0]}"', ylabel="density of trials"
    )
    return figure


def conditions_of(fit: Fit, participant: Any) -> list[str | None]:
    person = fit.locate(participant, None)[0]
    met = [name for at, name in enumerate(fit.conditions) if person is None or fit.roster.counts[person, at]]
    return list(met) or [None]


def condition_colours(n: int) -> list[Any]:
    return list(COLOURS[:n] if n <= 3 else colormaps["viridis"](np.linspace(0, 0.88, n)))


def band(
    ax: Axes, x: np.ndarray, draws: np.ndarray, colour: Any, label: str | None, alpha: float = 0.2, **line: Any
) -> float:
    """Draw the mean of `draws` (draw, x) with its 90% band, and return the band's top."""
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    ax.fill_between(x, lower, upper, color=colour, alpha=alpha, lw=0)
    # Matplotlib leaves out of the legend a label that starts with an underscore.
    ax.plot(x, draws.mean(axis=0), color=colour, label=label and f"\u200b{label}", **line)
    return float(upper.max())


def feature_axis(ax: Axes, space: Space, i: int, axis: str = "x", label: bool = True) -> None:
    settings = {"scale": "log" if space.is_log[i] else "linear", "lim": space.bounds[i]}
    ax.set(**{axis + name: value for name, value in (settings | {"label": space.features[i] if label else ""}).items()})


def show_stimuli(ax: Axes, values: np.ndarray, space: Space, i: int, top: float) -> None:
    """Hang a histogram of the stimuli below 0, and end the axis at `top`."""
    edges = (np.geomspace if space.is_log[i] else np.linspace)(space.bounds[i, 0], space.bounds[i, 1], 61)
    counts = np.histogram(values, edges)[0]
    ax.stairs(
        -0.09 * top * counts / max(counts.max(), 1), edges, fill=True, color=INK, alpha=0.45, label="stimuli shown"
    )
    ax.set_yticks([tick for tick in ax.yaxis.get_major_locator().tick_values(0, top) if 0 <= tick <= top])
    ax.set_ylim(-0.1 * top, top)


def _canvas(n_features: int, n_panels: int) -> tuple[Figure, list[SubFigure]]:
    columns = min(n_panels, 2) if n_features == 1 else 1
    rows, height = -(-n_panels // columns), 3.7 if n_features == 1 else min(9, 2.2 + 1.8 * n_features)
    figure = new_figure(9, rows * height)
    return figure, list(figure.subfigures(rows, columns, squeeze=False).flat)


def _corner(panel: SubFigure, space: Space, title: str | None) -> np.ndarray:
    """Axes (feature, feature), of which only the diagonal and those below it exist."""
    n = len(space.features)
    axes, cells = np.empty((n, n), object), panel.add_gridspec(n, n)
    for i, j in np.transpose(np.tril_indices(n)).tolist():
        ax = axes[i, j] = panel.add_subplot(cells[i, j])
        feature_axis(ax, space, j, label=i == n - 1)
        if i != j:
            feature_axis(ax, space, i, "y", label=j == 0)
        ax.tick_params(labelbottom=i == n - 1, labelleft=j == 0 or (i == j and n <= 3))
    axes[0, 0].set(ylabel=f"density per unit of {space.features[0]}" if n == 1 else "density", title=title)
    return axes


def _marginal_bands(axes: np.ndarray, positions: np.ndarray, draws: np.ndarray, *look: Any, **more: Any) -> list[float]:
    draws = draws.reshape(len(draws), len(axes), -1)
    if len(axes) > 1:  # these are histograms of a few hundred points
        draws = gaussian_filter1d(draws, 0.6, axis=2)
    return [band(axes[i, i], positions[:, i], draws[:, i], *look, **more) for i in range(len(axes))]


def _contours(axes: np.ndarray, positions: np.ndarray, masses: np.ndarray, colour: Any, fill: bool) -> None:
    for mass, i, j in zip(masses, *np.tril_indices(len(axes), -1), strict=True):
        mass = gaussian_filter(mass, 0.7)
        ordered = np.sort(mass.ravel())[::-1]
        levels = np.unique(ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), _SHARES if fill else [0.5])])
        for level in levels if fill else ():
            axes[i, j].contourf(positions[:, j], positions[:, i], mass, [level, np.inf], colors=[colour], alpha=0.18)
        axes[i, j].contour(
            positions[:, j], positions[:, i], mass, levels, colors=[colour], linewidths=0.8 if fill else 1.5
        )


def _legend(figure: Figure, ax: Axes, n_features: int) -> None:
    handles, labels = ax.get_legend_handles_labels()
    place = {"loc": "outside upper right", "ncols": min(len(labels), 8)} if n_features == 1 else {"loc": "upper right"}
    figure.legend(handles, labels, **place)
