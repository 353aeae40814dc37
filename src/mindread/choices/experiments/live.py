"""One person's posterior, kept up to date between the trials of a running experiment."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from mindread.choices.experiments.suggestion import choose
from mindread.choices.fitting import study_target
from mindread.choices.model.labels import Labels
from mindread.choices.model.roster import Roster
from mindread.choices.model.setup import Setup, stimuli_in
from mindread.choices.trials import Trials
from mindread.observer.target import StudyTarget
from mindread.runtime.errors import MindreadError
from mindread.sampling.particles import Particles


class Live:
    """Choose a trial with `suggest`, run it, and pass the response to `observe`. Each takes tens of milliseconds.

    `candidates` are trials of the task without responses. They also set the default bounds and the noise levels. The
    draws here are for choosing trials; for a result with convergence checks, call `fit(live.trials)` afterwards.
    """

    def __init__(
        self,
        candidates: Trials,
        *,
        bounds: Any = None,
        priors: Any = None,
        log_scale: Any = (),
        circular: Any = (),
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
        """Those observed so far."""
        self._setup = Setup.of(
            [candidates], bounds, log_scale, priors, circular=circular, percept=percept, rule=rule, encoding=encoding
        )
        # A rehearsal, so that nothing compiles or loads while the participant waits.
        target = self._target(
            self._extended(candidates[:1], candidates.stimuli.flat[0] if candidates.task.is_estimation else 0)
        )
        rehearsal = Particles(target, seed, n_jobs)
        rehearsal.update(target, np.ones(len(rehearsal.positions)))
        self._particles = Particles(target, seed, n_jobs)
        self.suggest()

    def suggest(self, candidates: Trials | None = None, n: int = 1) -> np.ndarray:
        """The positions of the n most informative of these candidates, or of those given at the start."""
        return choose(
            self._setup.shares(self._particles.positions, self.candidates if candidates is None else candidates), n
        )

    def observe(self, trial: Trials, response: Any) -> None:
        """Take in one of the trials' `responses`, or an estimate, for one trial, such as `candidates[position]`."""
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
        """The probability (trial, response) of each response, or the expected estimate (trial, 1)."""
        return self._setup.predicted(trials.task, self._probabilities(trials).mean(axis=0, dtype=float))

    def density(self, points: Any, of: Any = None) -> np.ndarray:
        """Draws (draw, point) of a distribution's density, as `Fit.density` scales it."""
        return self._setup.density(self._particles.positions, self._setup.space.points(points), self._setup.mixture(of))

    def _probabilities(self, trials: Trials) -> np.ndarray:
        return self._setup.probabilities(self._particles.positions, trials)

    def _extended(self, trial: Trials, response: float) -> Trials:
        past, levels = self.trials, None
        if trial.noise_level is not None and any(self._setup.noise_levels):
            levels = (
                trial.noise_level if past.noise_level is None else np.concatenate([past.noise_level, trial.noise_level])
            )
        stimuli = np.concatenate([past.stimuli, stimuli_in(past.features, trial)])
        return replace(
            past, stimuli=stimuli, response=np.append(np.asarray(past.response), response), noise_level=levels
        )

    def _target(self, trials: Trials) -> StudyTarget:
        return study_target(self._setup, Roster.of([trials]), [trials], "none")
