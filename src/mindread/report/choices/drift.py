"""The figure of drift."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.special import expit

from mindread.choices.arguments import Label
from mindread.choices.measures.boundaries import decision_curve, has_curve, response_names
from mindread.choices.measures.parameters import is_ratio_only
from mindread.choices.measures.trajectories import followed, stretches_of
from mindread.choices.model.draws import Member
from mindread.choices.result import Fit
from mindread.report.choices.axes import along, feature_axis, short
from mindread.report.choices.density import curves
from mindread.report.choices.designs import PLACES
from mindread.report.style import COLOURS, INK, new_figure, styled
from mindread.runtime.errors import MindreadError

_N_DRAWS, _MOST_COLUMNS, _MOST_PANELS = 100, 3, 12


@styled
def plot_drift(fit: Fit, *, participant: Label | None = None) -> Figure:
    """Draw the distribution against trial, with its peaks or its mean and their 90% bands.

    In categorisation, which does not determine the distributions, it is the probability of a response, with the
    boundary. The population's conditions come first, and then the people who change most, up to 12 panels.

    Parameters
    ----------
    fit
        As in `choices_report`. It must have been fitted with `drift`.
    participant : str or int, optional
        One person to draw, in place of those.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    table, views = fit.by_trial(), _views(fit)
    if not views:
        raise MindreadError("Nothing that this fit determines can drift, so there is nothing to draw.")
    members = _chosen(fit, table, fit.locate(participant, None)[0])[: _MOST_PANELS // len(views)]
    n_columns = len(views) if len(views) > 1 else min(len(members), _MOST_COLUMNS)
    n_rows = -(-len(members) * len(views) // n_columns)
    figure = new_figure(9 if n_columns > 1 else 7.5, 0.7 + (2.1 if n_rows > 1 else 2.9) * n_rows)
    axes, meshes = figure.subplots(n_rows, n_columns, squeeze=False).ravel(), []
    for number, ax in enumerate(axes):
        if number >= len(members) * len(views):
            ax.remove()
            continue
        member, view = members[number // len(views)], views[number % len(views)]
        if isinstance(view, str):
            _trace(ax, _rows(fit, table, member), view, COLOURS[0])
            ax.set_ylabel(short(view, 24))
        else:
            meshes.append(_map(ax, fit, member, *view))
            for name in _marked(fit, *view):
                _trace(ax, _rows(fit, table, member), name, INK)
            feature_axis(ax, fit.setup.space, view[1], "y", label=len(views) > 1 or number % n_columns == 0)
        ax.set(title=_title(fit, member), xlabel="trial" if number + n_columns >= len(members) * len(views) else "")
    if meshes:
        is_curve = _is_curve(fit)
        scale = Normalize(0, 1 if is_curve else max(np.max(np.asarray(mesh.get_array())) for mesh in meshes))
        for mesh in meshes:
            mesh.set_norm(scale)
        label = f"probability of “{short(response_names(fit)[0], 16)}” when attending" if is_curve else "density"
        figure.colorbar(meshes[0], ax=figure.axes, label=label, shrink=min(1, 1.5 / n_rows), aspect=25)
    return figure


def caption(fit: Fit) -> str:
    """It is empty if there is nothing to draw."""
    if fit.roster.timeline is None or not (views := _views(fit)):
        return ""
    text = "Lines are medians, with 90% bands."
    if _is_curve(fit):
        text = "Colour is the probability of a response, and the line is the boundary, with its 90% band."
    elif not isinstance(views[0], str):
        text = "Colour is the posterior mean density. Lines are the peaks, or the mean, with 90% bands."
    text += " A sudden change is spread over a few stretches of the trials."
    if len(fit.participants) > 1:
        text += f" People who change most come first, in at most {_MOST_PANELS} panels. drift.tsv has everyone."
    return text


def _is_curve(fit: Fit) -> bool:
    return has_curve(fit.setup) and len(fit.setup.space.features) == 1 and not fit.quantities.peaks


def _views(fit: Fit) -> Sequence[tuple[int, int] | str]:
    """What to draw of each observer: a mixture along a feature, or a quantity by itself."""
    setup, names = fit.setup, list(dict.fromkeys(fit.by_trial()["quantity"]))
    if _is_curve(fit):
        return [(0, 0)]
    inferred = [at for at, name in enumerate(setup.distributions) if name not in fit.priors.known]
    if inferred and not setup.is_blind and not (is_ratio_only(setup) and fit.quantities.boundaries):
        return [(mixture, i) for mixture in inferred for i in range(len(setup.space.features))][:_MOST_COLUMNS]
    return ([name for name in names if fit.quantities[name].kind in PLACES] or names)[:_MOST_COLUMNS]


def _marked(fit: Fit, mixture: int, i: int) -> list[str]:
    """The quantities that are drawn over a map."""
    quantities, features = fit.quantities, fit.setup.space.features
    if _is_curve(fit):
        return [it.name for it in quantities.boundaries[-1].quantities if it.kind == "boundary"]
    name = fit.setup.distributions[mixture]
    if name not in quantities.peaks:
        return []
    peaks = [it.name for it in quantities.peaks[name].quantities if it.kind == "peak"][i :: len(features)]
    means = [it.name for it in quantities.listed if it.kind == "mean"][mixture * len(features) + i :][:1]
    return peaks if len(peaks) > 1 or "mean" in quantities.reasons else means


def _rows(fit: Fit, table: pd.DataFrame, member: Member) -> pd.DataFrame:
    name = "" if member.person is None else fit.roster.participants[member.person]
    labels = {"participant": name, "condition": fit.roster.conditions[member.condition]}
    return table[
        np.all([table[it] == label for it, label in labels.items() if it in table] + [table.index >= 0], axis=0)
    ]


def _chosen(fit: Fit, table: pd.DataFrame, person: int | None) -> list[Member]:
    if person is not None:
        return [member for member in followed(fit) if member.person == person]
    members = followed(fit)
    return sorted(members, key=lambda it: -np.inf if it.person is None else -_rows(fit, table, it)["departs"].sum())


def _title(fit: Fit, member: Member) -> str:
    who = "population" if member.person is None else fit.roster.participants[member.person]
    who = f"person {who}" if who.isdigit() else who
    return short(", ".join(filter(None, [who, fit.roster.conditions[member.condition]])), 34)


def _map(ax: Axes, fit: Fit, member: Member, mixture: int, i: int) -> QuadMesh:
    setup, timeline, stretches = fit.setup, fit.roster.timeline, stretches_of(fit, member)
    assert timeline is not None
    points = along(setup.space, 201)[1]
    if _is_curve(fit):
        curve = decision_curve(setup, points, setup.noise_levels[-1])
        values = [expit(curve(fit.observers(it, _N_DRAWS))).mean(axis=0) for it in stretches]
    else:
        values = [curves(setup, fit.observers(it, _N_DRAWS), mixture, i).mean(axis=0) for it in stretches]
    edges, colours = timeline.edges[: len(stretches) + 1] + 0.5, "RdBu" if _is_curve(fit) else "Blues"
    ax.set_xlim(edges[0], edges[-1])
    return ax.pcolormesh(edges, points[:, i], np.transpose(values)[1:], cmap=colours, alpha=0.75, rasterized=True)


def _trace(ax: Axes, rows: pd.DataFrame, name: str, colour: str) -> None:
    rows = rows[rows["quantity"] == name]
    ax.fill_between(rows["trial"], rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0)
    ax.plot(rows["trial"], rows["median"], color=colour, lw=1.3)
