"""Trials from a stated observer, from the prior or from a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mindread.choices.arguments import Bounds, Label, Points
from mindread.choices.model.labels import Labels, groups_of
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup
from mindread.choices.result import Fit
from mindread.choices.trials import Trials
from mindread.observer.parameters import BLOCKS, ENCODING_WEIGHTS, N_WAVES, PRIOR_BIAS
from mindread.observer.perception import Perception
from mindread.observer.priors import Priors
from mindread.observer.space import FeatureSpace
from mindread.observer.stated import Mixture
from mindread.observer.target import draw_from_priors, observers
from mindread.observer.tasks import COMPARISON, Task, resolve_task
from mindread.runtime.checkpoints import fingerprint
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError, check_count
from mindread.runtime.parallel import generator

Noise = float | Sequence[float] | Sequence[Sequence[float]] | np.ndarray
_PAIR_SPREAD = 0.08  # of the range: the SD of the difference between stimuli that might be one object


@explained
@dataclass(frozen=True, eq=False)
class Observer:
    """A simulated person, whose every parameter you state. Pass it to `simulate` or `plan`.

    Parameters
    ----------
    distributions : Mixture or dict of Mixture
        What the person holds in mind. One `Mixture` is called "P". For categorisation, give a dict with one for each
        category.
    bounds : list of (low, high)
        The range of each feature.
    noise : float, list, matrix or dict
        The sensory noise that the person believes in: a standard deviation, one for each feature, or a covariance
        matrix. A dict gives one of these for each noise level.
    prior_bias : float or list of float, optional
        How likely the person thinks the first response is to be right, before seeing the stimuli. With more than two
        responses, give a probability for each. The default favours none.
    inverse_temperature : float, default 1.0
        How consistently the person chooses. At 1 they give each response as often as they think it is right. At larger
        values they keep more to the likeliest.
    attention : float, default 1.0
        The share of trials on which the person attends. On the rest they guess.
    features : list of str, optional
        Names for the features. The default is "x", or "x1", "x2" and so on.
    log_scale, circular, percept, rule, encoding
        As in `fit`.
    motor_noise : float, default 0.0
        In estimation: the standard deviation of the error in making a response.
    comparison_bias : float, default 0.0
        In comparison: how much larger the first stimulus seems than it is.
    encoding_weights : list of float, optional
        With a "free" encoding: the sizes of the first of the 12 waves that add up to the log of precision. The rest
        are 0.

    Examples
    --------
    >>> import mindread as mr
    >>> categories = {"small": mr.Mixture([3.0], 1.0), "large": mr.Mixture([7.0], 1.0)}
    >>> person = mr.Observer(categories, bounds=[(0, 10)], noise=0.5)
    >>> trials = mr.read_trials({"x": [1, 5, 9]}, "categorisation", ["x"], responses=["small", "large"])
    >>> person.predict(trials)[:, 0].round(2).tolist()
    [1.0, 0.5, 0.0]
    """

    distributions: Mixture | Mapping[str, Mixture | str]
    bounds: Bounds = field(kw_only=True)
    noise: Noise | Mapping[str, Noise] | Mapping[float, Noise] = field(kw_only=True)
    prior_bias: float | Sequence[float] | None = field(default=None, kw_only=True)
    inverse_temperature: float = field(default=1.0, kw_only=True)
    attention: float = field(default=1.0, kw_only=True)
    features: Sequence[str] | None = field(default=None, kw_only=True)
    log_scale: Sequence[str] = field(default=(), kw_only=True)
    circular: Sequence[str] = field(default=(), kw_only=True)
    percept: str | None = field(default=None, kw_only=True)
    rule: str = field(default="mean", kw_only=True)
    encoding: str = field(default="even", kw_only=True)
    motor_noise: float = field(default=0.0, kw_only=True)
    comparison_bias: float = field(default=0.0, kw_only=True)
    encoding_weights: Sequence[float] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.distributions, Mixture):
            object.__setattr__(self, "distributions", {"P": self.distributions})
        if len(self.encoding_weights) > (N_WAVES if self.encoding == "free" else 0):
            raise MindreadError(f'encoding_weights are for encoding="free", which has {N_WAVES} of them.')

    @property
    def options(self) -> dict:
        """The options with which `fit` has this observer's model, as in `fit(trials, **observer.options)`."""
        return {name: getattr(self, name) for name in ("circular", "percept", "rule", "encoding")}

    @property
    def space(self) -> FeatureSpace:
        """Internal: the features and their bounds."""
        return _space(self.bounds, self.features, self.log_scale, self.circular)

    def density(self, points: Points, of: Label | None = None, *, renormalise: bool = True) -> np.ndarray:
        """Give the true density of one of the person's distributions at some points.

        Parameters
        ----------
        points, of, renormalise
            As in `Fit.density`.

        Returns
        -------
        ndarray of shape (point,)
            The density, per unit of the features.
        """
        setup, x = self.model(())
        return setup.density(x, setup.space.points(points), setup.mixture(of), renormalise)[0]

    def predict(self, trials: Trials) -> np.ndarray:
        """Give the true probability of each response to each trial.

        Parameters
        ----------
        trials
            As in `Fit.predict`.

        Returns
        -------
        ndarray of shape (trial, response)
            The probability of each of `trials.responses`. In estimation there is one column, the expected response.
        """
        setup, x = self.model((trials.task,))
        return setup.predicted(trials.task, setup.probabilities(x, trials)[0].astype(float))

    def model(self, tasks: tuple[Task, ...]) -> tuple[Setup, np.ndarray]:
        """Internal: write this observer as the model holds it.

        Parameters
        ----------
        tasks : tuple of Task
            The tasks that it will do.

        Returns
        -------
        setup : Setup
            The model.
        x : ndarray of shape (1, coordinate)
            The observer's coordinates.
        """
        space, noises = self.space, self.noise if isinstance(self.noise, Mapping) else {"": self.noise}
        behaviour: dict[str, Any] = {block.name: float(getattr(self, block.name)) for block in BLOCKS if not block.axis}
        behaviour["motor_noise"] = behaviour["motor_noise"] or 1e-9 * space.range[0]
        behaviour |= {} if self.prior_bias is None else {"prior_bias": self.prior_bias}
        assert not isinstance(self.distributions, Mixture)
        priors = Priors(known=self.distributions, **behaviour).filled_in(space)
        names = Labels(name for name, stated in priors.known.items() if isinstance(stated, Mixture))
        setup = Setup(
            space,
            tasks,
            names,
            Labels(map(str, noises)),
            priors,
            Perception.of(tasks, self.percept, self.rule, self.encoding),
        )
        x = setup.prior_table["a"].copy()
        for block, _, at in setup.layout.slots:
            if block is PRIOR_BIAS and self.prior_bias is None:
                x[at] = block.write(np.full(len(at) + 1, 1 / (len(at) + 1)))
            elif block is ENCODING_WEIGHTS:
                x[at] = np.pad(self.encoding_weights, (0, N_WAVES - len(self.encoding_weights)))
        for level, noise in enumerate(noises.values()):
            spread = {"covariances" if np.ndim(noise) == 2 else "widths": noise}
            setup.layout.write_mixture(
                x, setup.layout.noise(level), *Mixture([space.middle], **spread).in_model_units(space)
            )
        return setup, x[None]


@explained
def random_trials(
    task: str | Task,
    n_trials: int,
    bounds: Bounds,
    *,
    responses: Sequence[str] = (),
    n_stimuli: int | None = None,
    participants: int | None = None,
    features: Sequence[str] | None = None,
    log_scale: Sequence[str] = (),
    noise_levels: Sequence[Label] = (),
    seed: int = 0,
) -> Trials:
    """Make trials without responses, with stimuli spread evenly over the bounds.

    Stimuli that might be one object lie close together, about 6% of the range apart, since far ones teach nothing. So
    do the two of a comparison.

    Parameters
    ----------
    task : str or Task
        As in `read_trials`.
    n_trials : int
        How many trials to make for each person.
    bounds : list of (low, high)
        The range of each feature.
    responses : list of str, optional
        Names for the responses. In categorisation they are the categories. The default is "1", "2" and so on.
    n_stimuli : int, optional
        How many stimuli a trial shows, where the task allows several numbers. The default is the fewest.
    participants : int, optional
        How many people to make trials for. They are called "p1", "p2" and so on.
    features
        As in `Observer`.
    log_scale : list of str, optional
        Features whose stimuli are spread evenly in the logarithm.
    noise_levels : list of str or int, optional
        Names of noise levels. Each trial gets one at random. In comparison, each stimulus does.
    seed
        As in `fit`.

    Returns
    -------
    Trials
        Trials for `simulate`, `Fit.predict`, `Fit.suggest` or `Live`.

    Examples
    --------
    >>> import mindread as mr
    >>> mr.random_trials("odd-one-out", 100, [(0, 10), (0, 1)], features=["size", "hue"])
    100 odd-one-out trials, over size, hue
    """
    n_people = 1 if participants is None else check_count("participants", participants)
    responses, space = tuple(map(str, responses)), _space(bounds, features, log_scale)
    task = resolve_task(task, n_stimuli, responses)
    rng = generator(seed, "stimuli", task.name)
    shape = (check_count("n_trials", n_trials) * n_people, task.n_stimuli, len(space.features))
    stimuli = rng.uniform(-0.5, 0.5, shape)
    if task.name == "one-back":  # a random walk, folded back at the bounds
        walk = (
            np.abs((stimuli[0, 0] + rng.normal(0, _PAIR_SPREAD, (shape[0] + 1, shape[2])).cumsum(axis=0)) % 2 - 1) - 0.5
        )
        stimuli = np.stack([walk[:-1], walk[1:]], axis=1)
    elif task.shares_sources or task.kind == COMPARISON:
        stimuli = stimuli[:, :1] + rng.normal(0, _PAIR_SPREAD / np.sqrt(2), shape)
        stimuli = np.where(np.abs(stimuli) > 0.5, np.sign(stimuli) - stimuli, stimuli)
    names = np.array([f"p{number + 1}" for number in range(participants or 0)], object)
    if not task.is_estimation:
        responses = responses or tuple(str(number + 1) for number in range(task.n_responses))
    participant = np.repeat(names, n_trials) if participants else None
    labels, size = np.array(list(map(str, noise_levels)), object), shape[: 2 if task.kind == COMPARISON else 1]
    levels = rng.choice(labels, size) if len(labels) else None
    return Trials(task, space.to_user(stimuli), None, responses, space.features, participant, noise_level=levels)


@explained
def simulate(
    observer: Observer | Priors | str | Fit,
    trials: Trials | str | Task,
    n_trials: int = 500,
    *,
    bounds: Bounds | None = None,
    seed: int = 0,
    **options: str | Sequence[str] | None,
) -> Trials:
    """Simulate people's responses to some trials.

    Parameters
    ----------
    observer : Observer, Priors, str or Fit
        Who answers. An `Observer` is a person whom you state. From priors or their name, a population and its members
        are drawn at random. From a fit, people are drawn who agree with its data.
    trials : Trials, str or Task
        The trials to answer. Or a task, for which random trials are made.
    n_trials : int, default 500
        How many trials to make, if you gave a task.
    bounds : list of (low, high), optional
        The range of each feature. You need it with priors and a task. The default is the observer's bounds, or the
        range of the stimuli.
    seed : int, default 0
        Starts the random numbers. One seed draws the same person from priors or a fit in every task. Responses to
        different trials are independent even with one seed.
    **options : str or list of str
        With priors: `circular`, `percept`, `rule` and `encoding`, which `fit` describes.

    Returns
    -------
    Trials
        The trials with responses. Their `truth` is the observer who gave them.

    Examples
    --------
    >>> import mindread as mr
    >>> person = mr.Observer(mr.Mixture([3.0, 6.0], 0.5), bounds=[(0, 10)], noise=0.2, features=["size"])
    >>> trials = mr.simulate(person, "preference", 200)
    >>> list(trials.to_frame().columns)
    ['size_1', 'size_2', 'response']
    """
    for name in options:
        if name not in ("circular", "percept", "rule", "encoding") or isinstance(observer, Observer | Fit):
            raise MindreadError(f"simulate takes no {name} here. An observer or a fit has its own options.")
    rng = generator(seed, "observer")
    if not isinstance(trials, Trials):
        trials = trials_for(observer, trials, n_trials, bounds, seed)
    truth: Any
    if isinstance(observer, Observer):
        (setup, xs), truth = observer.model((trials.task,)), observer
        parts = [(xs[0], np.arange(len(trials)))]
    else:
        setup, parts = (
            _from_fit(observer, trials, rng)
            if isinstance(observer, Fit)
            else _from_prior(observer, trials, bounds, rng, options)
        )
        truths = {}
        for x, rows in parts:
            labels = [column[rows[0]] for column in (trials.participant, trials.condition) if column is not None]
            truths[labels[0] if len(labels) == 1 else tuple(labels)] = stated(setup, x, trials.task)
        truth = truths if len(truths) > 1 else next(iter(truths.values()))
    rng, is_estimation = (
        generator(seed, "responses", trials.task.name, fingerprint(trials.stimuli)),
        trials.task.is_estimation,
    )
    return replace(_answered(setup, parts, trials, rng.random((len(trials), 2 if is_estimation else 1))), truth=truth)


def _answered(setup: Setup, parts: "Parts", trials: Trials, chances: np.ndarray) -> Trials:
    """Where responses depend on earlier ones, the trials are answered again, with the same chances, until none changes.

    Each round settles at least one more trial of each person, and in practice a few rounds settle all.
    """
    looks_back = bool(setup.biases) and trials.history is not None and trials.history.has_responses
    tolerance = 1e-5 * np.ptp(setup.space.bounds[0]) if trials.task.is_estimation else 0
    for _ in range(len(trials) + 1):
        before, response = trials.response, np.empty(len(trials), float if trials.task.is_estimation else int)
        for x, rows in parts:
            response[rows] = setup.responses(x, trials[rows], chances[rows])
        trials = trials.answered(response)
        if not looks_back or (before is not None and np.abs(response - before).max() <= tolerance):
            break
    return trials


def trials_for(
    observer: Any, task: str | Task, n_trials: int, bounds: Any, seed: int, participants: int | None = None
) -> Trials:
    """Random trials over the observer's own features and, in categorisation, its own categories."""
    space = observer.setup.space if isinstance(observer, Fit) else getattr(observer, "space", None)
    if bounds is None and space is None:
        raise MindreadError("To simulate from priors, give bounds: a (low, high) pair for each feature.")
    options: dict[str, Any] = {"features": space.features, "log_scale": space.log_scale} if space else {}
    if isinstance(task, str) and resolve_task(task).name == "categorisation":
        options["responses"] = list(getattr(observer, "distributions", ()))
    if isinstance(observer, Fit) and any(observer.setup.noise_levels):
        options["noise_levels"] = observer.setup.noise_levels
    elif isinstance(observer, Observer) and isinstance(observer.noise, Mapping):
        options["noise_levels"] = list(observer.noise)
    bounds = space.bounds if space and bounds is None else bounds
    return random_trials(task, n_trials, bounds, participants=participants, seed=seed, **options)


def stated(setup: Setup, x: np.ndarray, task: Task) -> Observer:
    """The observer with these coordinates, as it behaves in this task."""
    is_fitted = setup.task_number(task) is not None
    setup, (x,), number = setup.including(x[None], task)
    layout, space = setup.layout, setup.space
    squares, distributions = np.outer(space.range, space.range), dict(setup.priors.known)
    for mixture, name in enumerate(setup.distributions):
        weights, means, covariances = layout.read_mixture(x, mixture)
        distributions[name] = Mixture(means * space.range + space.middle, None, weights, covariances * squares)
    noise = {
        name: layout.read_mixture(x, layout.noise(at))[2][0] * squares for at, name in enumerate(setup.noise_levels)
    }
    blocks = {
        block.name: (block.read(x[at]) * block.unit(space.range)).tolist()
        for block, owner, at in layout.slots
        if owner in (number, None)
    }
    if (shares := blocks.pop("prior_bias", None)) and is_fitted:
        bias = [shares[at] for at in setup.response_order(task)]
        blocks["prior_bias"] = bias[0] if len(bias) == 2 else bias
    return Observer(
        distributions,
        bounds=space.bounds,
        noise=noise if any(noise) else noise[""],
        features=space.features,
        log_scale=space.log_scale,
        **blocks,
        **setup.options,
    )


Parts = list[tuple[np.ndarray, np.ndarray]]
"""Observers' coordinates, each with the positions of the trials that it answers."""


def _from_prior(
    priors: Any, trials: Trials, bounds: Any, rng: np.random.Generator, options: dict[str, Any]
) -> tuple[Setup, Parts]:
    setup, roster = Setup.of([replace(trials, response=None)], bounds, (), priors, **options), Roster.of([trials])
    structure = setup.structure(roster.design, "partial")
    theta, conditions = draw_from_priors(structure.priors, rng, 1), roster.units[1]
    units = groups_of(roster.unit_of(trials))
    return setup, [(observers(setup.layout, structure, theta, conditions[unit], unit)[0], rows) for unit, rows in units]


def _from_fit(fit: Fit, trials: Trials, rng: np.random.Generator) -> tuple[Setup, Parts]:
    """Fitted people share one posterior draw. Each new person has their own."""
    draw, parts, draws = rng.integers(fit.n_draws), [], dict[int, int]()
    people = Labels.among([trials.participant]).positions(trials.participant, len(trials), "participant")
    for members, rows in fit.members_of(trials):
        x, is_fitted = fit.mixed(members), len(members) == 1 and members[0].group == "posterior"
        for person, own in groups_of(people[rows]):
            if not is_fitted and person not in draws:
                draws[person] = int(rng.integers(len(x)))
            parts.append((x[draw if is_fitted else draws[person]], rows[own]))
    return fit.setup, parts


def _space(
    bounds: Any, features: Sequence[str] | None, log_scale: Sequence[str], circular: Sequence[str] = ()
) -> FeatureSpace:
    n = np.size(np.array(bounds, object)) // 2
    names = tuple(features or (["x"] if n <= 1 else [f"x{at + 1}" for at in range(n)]))
    return FeatureSpace.around(names, np.zeros((1, len(names))), bounds, log_scale, circular)
