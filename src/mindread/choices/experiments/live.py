"""One person's posterior, kept up to date between the trials of a running experiment."""

from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from mindread.choices.arguments import Bounds, Features, Label, Points, StatedPriors
from mindread.choices.experiments.suggestion import choose
from mindread.choices.fitting import study_target
from mindread.choices.measures.quantities import Quantities, quantiles
from mindread.choices.model.draws import Draws
from mindread.choices.model.labels import Labels
from mindread.choices.model.parameters import describe
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup, stimuli_in
from mindread.choices.trials import Trials
from mindread.observer.target import StudyTarget
from mindread.runtime.docstrings import explained
from mindread.runtime.errors import MindreadError
from mindread.sampling.particles import Particles


@explained
class Live:
    """Choose each trial of a running experiment from the responses so far.

    Ask `suggest` for a trial, run it, and pass the response to `observe`. Each call takes tens of milliseconds. The
    estimates here are for choosing trials and watching progress. For a result that has been checked, call
    `fit(live.trials)` afterwards.

    Parameters
    ----------
    candidates : Trials
        The trials that could be shown, from `random_trials` or `read_trials`. They need no responses. They also set
        the default bounds and the noise levels.
    bounds, priors, log_scale, circular, percept, rule, encoding, seed, n_jobs
        As in `fit`.

    Attributes
    ----------
    candidates : Trials
        Those given at the start.
    trials : Trials
        Those observed so far, with their responses.

    Examples
    --------
    >>> import mindread as mr
    >>> candidates = mr.random_trials("preference", 500, [(0, 10)], responses=["f", "j"])
    >>> live = mr.Live(candidates, bounds=[(0, 10)])
    >>> trial = candidates[live.suggest()]
    >>> live.observe(trial, "f")
    >>> len(live.trials)
    1
    """

    def __init__(
        self,
        candidates: Trials,
        *,
        bounds: Bounds | None = None,
        priors: StatedPriors | None = None,
        log_scale: Features = (),
        circular: Features = (),
        percept: str | None = None,
        rule: str = "mean",
        encoding: str = "even",
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.candidates = candidates
        self.trials = Trials(
            candidates.task, candidates.stimuli[:0], np.zeros(0, int), candidates.responses, candidates.features
        )
        self.setup = Setup.of(
            [candidates], bounds, log_scale, priors, circular=circular, percept=percept, rule=rule, encoding=encoding
        )
        """Internal: the model."""
        # A rehearsal, so that nothing compiles or loads while the participant waits.
        target = self._target(
            self._extended(candidates[:1], candidates.stimuli.flat[0] if candidates.task.is_estimation else 0)
        )
        rehearsal = Particles(target, seed, n_jobs)
        rehearsal.update(target, np.ones(len(rehearsal.positions)))
        self._particles = Particles(target, seed, n_jobs)
        self.suggest()

    def suggest(self, candidates: Trials | None = None, n: int = 1) -> np.ndarray:
        """Choose the trials whose responses would tell most about the person.

        Parameters
        ----------
        candidates : Trials, optional
            The trials to choose from. The default is those given at the start.
        n : int, default 1
            How many to choose.

        Returns
        -------
        numpy.ndarray
            Their positions among the candidates, best first.
        """
        return choose(
            self.setup.shares(self._particles.positions, self.candidates if candidates is None else candidates), n
        )

    def observe(self, trial: Trials, response: Label) -> None:
        """Learn from the response to one trial.

        Parameters
        ----------
        trial : Trials
            The one trial that was shown, such as `candidates[position]`.
        response : str or float
            One of the candidates' `responses` or, in estimation, a number.
        """
        if len(trial) != 1 or trial.task != self.trials.task:
            raise MindreadError(
                f"observe takes one {self.trials.task.name} trial at a time, such as candidates[position]."
            )
        if not trial.task.is_estimation:
            response = Labels(self.trials.responses).position(response, "response")
        elif isinstance(response, bool) or not isinstance(response, Real) or not np.isfinite(float(response)):
            raise MindreadError(f"In estimation the response is a number, not {response!r}.")
        trials = self._extended(trial, response)
        self._particles.update(self._target(trials), self._probabilities(trials[-1:])[:, 0, trials.outcome[-1]])
        self.trials = trials

    def predict(self, trials: Trials) -> np.ndarray:
        """Predict the person's responses.

        Parameters
        ----------
        trials : Trials
            The trials to predict.

        Returns
        -------
        numpy.ndarray
            The probability of each response, with a row for each trial. In estimation, the expected response.
        """
        return self.setup.predicted(trials.task, self._probabilities(trials).mean(axis=0, dtype=float))

    def density(self, points: Points, of: Label | None = None) -> np.ndarray:
        """The density of the distribution that the person holds in mind.

        Parameters
        ----------
        points, of
            As in `Fit.density`.

        Returns
        -------
        numpy.ndarray
            A row for each draw, and a column for each point. Each draw integrates to 1 inside the bounds.
        """
        return self.setup.density(self._particles.positions, self.setup.space.points(points), self.setup.mixture(of))

    def summary(self) -> pd.DataFrame:
        """The current estimate of each quantity that the task can determine, such as a peak or a boundary.

        Returns
        -------
        pandas.DataFrame
            A row for each quantity of `Fit.summary`. It has the `median`, the 90% interval from `lower` to `upper`,
            and the `probability` that the peak or boundary exists, which is 1 for other quantities.
        """
        posterior = describe(self.setup, self._particles.positions[None], ["chain", "draw"])
        tested = self._extended(self.candidates, np.zeros(len(self.candidates), int))  # landmarks lie among these
        quantities = Quantities(Draws(self.setup, [tested], {"posterior": posterior}, {}, 1))
        draws, probability = quantities.draws(None, None)
        table = pd.DataFrame(quantiles(draws, [0.5, 0.05, 0.95]).T, quantities.names, ["median", "lower", "upper"])
        return table.assign(probability=probability)[~quantities.is_open].dropna()

    def _probabilities(self, trials: Trials) -> np.ndarray:
        return self.setup.probabilities(self._particles.positions, trials)

    def _extended(self, trial: Trials, response: Label | np.ndarray) -> Trials:
        past, levels = self.trials, None
        if trial.noise_level is not None and any(self.setup.noise_levels):
            levels = (
                trial.noise_level if past.noise_level is None else np.concatenate([past.noise_level, trial.noise_level])
            )
        stimuli = np.concatenate([past.stimuli, stimuli_in(past.features, trial)])
        return replace(
            past, stimuli=stimuli, response=np.append(np.asarray(past.response), response), noise_level=levels
        )

    def _target(self, trials: Trials) -> StudyTarget:
        return study_target(self.setup, Roster.of([trials]), [trials], "none")
