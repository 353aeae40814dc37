"""Observers as labelled arrays in the user's units, which is how they are shown and stored.

A dimension for tasks, hypotheses or noise levels appears only where there is more than one (for hypotheses, more than
two). Ragged entries are NaN.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from mindread.choices.model.setup import Setup
from mindread.observer.parameters import ENCODING_WEIGHTS, N_WAVES, SIMPLEX

_BIASES = "bias_by"
_MATRIX = ("feature", "other_feature")
_OF_MIXTURES = {
    "noise_covariance": ("noise_level", *_MATRIX),
    "component_weight": ("distribution", "component"),
    "component_mean": ("distribution", "component", "feature"),
    "component_covariance": ("distribution", "component", *_MATRIX),
}


def describe(setup: Setup, x: np.ndarray, dimensions: Sequence[str]) -> xr.Dataset:
    """The parameters of coordinates x (..., coordinate), whose leading axes have these names."""
    layout, space, coords, axes_of = setup.layout, setup.space, _coords(setup), _dimensions(setup)
    arrays: dict[str, np.ndarray] = {
        name: np.full((*x.shape[:-1], *(len(coords[axis]) for axis in axes)), np.nan, _precision(name, setup))
        for name, axes in axes_of.items()
    }
    squares = np.outer(space.range, space.range)
    for part in np.ndindex(x.shape[:1]):  # in parts, to bound the memory
        here, values = {name: array[part] for name, array in arrays.items()}, x[part].astype(float)
        for block, task, at in layout.slots:
            found = block.read(values[..., at]) * block.unit(space.range)
            if task is None:
                here[block.name][...] = found
            elif block.axis:
                here[block.name][..., task, : found.shape[-1]] = found
            else:
                here[block.name][..., task] = found
        for position, parameter in enumerate(setup.bias_parameters):
            here[_BIASES][..., position] = parameter.read(values[..., layout.of_biases.start + position])
        for level in range(layout.n_noise_levels):
            covariance = layout.read_mixture(values, layout.noise(level))[2]
            here["noise_covariance"][..., level, :, :] = covariance[..., 0, :, :] * squares
        for mixture, n in enumerate(layout.components):
            here["component_weight"][..., mixture, :n], means, covariances = layout.read_mixture(values, mixture)
            here["component_mean"][..., mixture, :n, :] = means * space.range + space.middle
            here["component_covariance"][..., mixture, :n, :, :] = covariances * squares
    variables = {name: ((*dimensions, *axes_of[name]), array) for name, array in arrays.items()}
    return xr.Dataset(variables, coords).isel(dict.fromkeys(_implicit(setup), 0), drop=True)


def coordinates(
    setup: Setup, parameters: xr.Dataset, at: tuple[int, ...] = (), n_draws: int | None = None
) -> np.ndarray:
    """The inverse of `describe`, as (draw, coordinate), at this position along the axes that follow chain and draw."""
    layout, space, implicit, arrays = setup.layout, setup.space, _implicit(setup), {}
    for name, axes in _dimensions(setup).items():
        values = thinned(parameters.variables[name].values, at, n_draws)
        arrays[name] = np.expand_dims(values, tuple(1 + at for at, axis in enumerate(axes) if axis in implicit))
    x, squares = np.zeros((len(values), layout.size)), np.outer(space.range, space.range)
    for block, task, positions in layout.slots:
        values = (arrays[block.name] if task is None else arrays[block.name][:, task]) / block.unit(space.range)
        if block.transform is SIMPLEX:
            values = np.append(values, 1 - values, axis=-1) if block.axis in implicit else values
            values = np.clip(values[:, : len(positions) + 1], 1e-16, 1)
        x[:, positions] = block.write(values)
    for position, parameter in enumerate(setup.bias_parameters):
        x[:, layout.of_biases.start + position] = parameter.write(arrays[_BIASES][:, position])
    for level in range(layout.n_noise_levels):
        layout.write_mixture(x, layout.noise(level), 1, 0, arrays["noise_covariance"][:, level, None] / squares)
    for mixture, n in enumerate(layout.components):
        weights, means, covariances = (
            arrays[f"component_{name}"][:, mixture, :n] for name in ("weight", "mean", "covariance")
        )
        layout.write_mixture(x, mixture, weights, (means - space.middle) / space.range, covariances / squares)
    return x


def thinned(values: np.ndarray, at: tuple[int, ...], n_draws: int | None) -> np.ndarray:
    """At most n evenly spaced draws (draw, ...) of (chain, draw, ...), at this position along the axes that follow."""
    values = np.moveaxis(values, range(2, 2 + len(at)), range(len(at)))[at]
    n_stored = len(values) * values.shape[1]
    kept = np.linspace(0, n_stored, min(n_draws or n_stored, n_stored), endpoint=False).astype(int)
    return values[np.divmod(kept, values.shape[1])].astype(float)


def _dimensions(setup: Setup) -> dict[str, tuple[str, ...]]:
    blocks = {}
    for block, task, _ in setup.layout.slots:
        own = (block.axis,) if block.axis else ()
        blocks[block.name] = own if task is None else ("task", *own)
    if setup.biases:
        blocks[_BIASES] = ("bias",)
    return blocks | _OF_MIXTURES


def _coords(setup: Setup) -> dict[str, list]:
    waves = {ENCODING_WEIGHTS.axis: list(range(1, N_WAVES + 1))} if setup.perception.encoding == "free" else {}
    biases = {"bias": [parameter.name for parameter in setup.bias_parameters]} if setup.biases else {}
    return (
        waves
        | biases
        | {
            "task": list(setup.task_labels),
            "hypothesis": list(range(1, max(setup.layout.responses) + 1)),
            "noise_level": list(setup.noise_levels),
            "distribution": list(setup.distributions),
            "component": list(range(1, max(setup.layout.components, default=0) + 1)),
            "feature": list(setup.space.features),
            "other_feature": list(setup.space.features),
        }
    )


def _implicit(setup: Setup) -> list[str]:
    unsaid = {"task": len(setup.tasks) == 1, "hypothesis": max(setup.layout.responses) <= 2}
    return [name for name, holds in (unsaid | {"noise_level": not any(setup.noise_levels)}).items() if holds]


def _precision(name: str, setup: Setup) -> type:
    """Single precision halves a large study, but would lose a mean far from 0, a π near 1, or a thin covariance."""
    is_variance = name.endswith("covariance") and len(setup.space.features) == 1
    return np.float32 if is_variance or name in ("component_weight", "inverse_temperature") else np.float64
