"""A live experiment that another program runs, by sending a JSON object a line and reading one back."""

import gc
import inspect
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mindread.choices.experiments.live import Live
from mindread.choices.experiments.session_log import Response, SessionLog, open_log, responses_in
from mindread.choices.trials import Trials
from mindread.files.cells import listed, quoted
from mindread.files.reader import read_table
from mindread.observer.priors import Priors
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator

Reply = dict[str, Any]
_N_WEIGHED, _N_WEIGHED_IN_ESTIMATION = 500, 50
"""Of more candidates than this, each suggestion weighs a fresh random sample, so that it stays quick."""
_FARTHEST_STIMULUS, _FARTHEST_ESTIMATE = 1.5, 100  # from the middle of the bounds, in ranges
_COMMANDS = ("suggest", "observe", "estimate")


def converse(candidates: Trials, out: Path, options: dict[str, Any], lines: Iterable[bytes]) -> Iterator[Reply]:
    """A reply that says that the session is ready, and then one for each line. `options` are those of `Live`."""
    bare = Trials(candidates.task, candidates.stimuli, None, candidates.responses, candidates.features)
    numbers = 1 + (np.arange(len(candidates)) if candidates.row is None else candidates.row)
    live = Live(replace(bare, noise_level=candidates.noise_level), **options)
    space, priors = live.setup.space, Priors.of(options.get("priors")).settings()
    model = {"bounds": space.bounds.tolist(), "log_scale": space.log_scale} | live.setup.options
    model["priors"] = {name: value for name, value in priors.items() if value != Priors().settings()[name]}
    with open_log(out, live.candidates[:1], model) as log:
        session = Session(live, numbers, log, options.get("seed", 0))
        gc.freeze()  # a full collection of the imported libraries would take longer than a step
        yield {"n_trials": session.n_trials, "features": candidates.features, "responses": candidates.responses}
        yield from map(session.answer, lines)


class Session:
    """Each command is the method of that name, and the other fields of a request are its arguments."""

    def __init__(self, live: Live, numbers: np.ndarray, log: SessionLog, seed: int) -> None:
        self.live, self.log, self.seed, self.n_trials = live, log, seed, 0
        self._candidates, self._numbers = live.candidates, numbers
        self._last_shown: np.ndarray | None = None
        for trial, response in log.rows():
            self._learn(trial, response)
        # A rehearsal, so that nothing compiles or loads while the participant waits.
        self.suggest()
        self.estimate()
        self._response(None)
        self._suggested: Reply = {}

    def answer(self, line: bytes) -> Reply:
        try:
            command, arguments = self._request(line)
            return getattr(self, command)(**arguments)
        except MindreadError as error:
            return {"error": str(error)}

    def suggest(self, among: Any = None) -> Reply:
        positions = np.arange(len(self._candidates)) if among is None else self._positions("among", among)
        most = _N_WEIGHED_IN_ESTIMATION if self._candidates.task.is_estimation else _N_WEIGHED
        if len(positions) > most:
            positions = generator(self.seed, "weighed", self.n_trials).choice(positions, most, replace=False)
        candidates = self._shown(positions)
        (best,) = self.live.suggest(candidates)
        self._suggested = {"trial": self.n_trials + 1, "candidate": int(self._numbers[positions[best]])}
        self._suggested["stimuli"] = candidates.stimuli[best].tolist()
        if candidates.noise_level is not None:
            self._suggested["noise_level"] = candidates.noise_level[[best]].tolist()[0]
        return self._suggested

    def observe(
        self, response: Any, trial: Any = None, candidate: Any = None, stimuli: Any = None, noise_level: Any = None
    ) -> Reply:
        if trial not in (None, self.n_trials + 1):
            raise MindreadError(f"The log has {self.n_trials} trials, so the next is not number {quoted(trial)}.")
        if candidate is None and stimuli is None:
            candidate = self._suggested.get("candidate")
        if candidate is None and stimuli is None:
            raise MindreadError("No trial awaits a response. Ask for one with suggest, or give its stimuli.")
        positions = np.zeros(1, int) if candidate is None else self._positions("candidate", candidate)
        if len(positions) > 1:
            raise MindreadError(f"candidate is {quoted(candidate)}. Give one number.")
        if noise_level is not None and self._candidates.noise_level is None:
            raise MindreadError("This session has no noise levels. Start it with a table and --noise-by.")
        shown, response = self._shown(positions), self._response(response)
        if stimuli is not None:
            shown = replace(shown, stimuli=self._stimuli(stimuli)[None])
        if shown.noise_level is not None and (noise_level is not None or candidate is None):
            shown = replace(shown, noise_level=self._levels(noise_level or self._suggested.get("noise_level", "")))
        self.log.append(self.n_trials + 1, None if candidate is None else self._numbers[positions[0]], shown, response)
        self._suggested = {}
        is_used = self._learn(shown, response)
        return {"n_trials": self.n_trials, "used": is_used}

    def estimate(self) -> Reply:
        return {"n_trials": self.n_trials, "estimates": self.live.summary().reset_index().to_dict("records")}

    def _request(self, line: bytes) -> tuple[str, dict[str, Any]]:
        try:
            arguments = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise MindreadError(f"The line is not JSON in UTF-8 ({error}).") from None
        command = arguments.pop("command", None) if isinstance(arguments, dict) else None
        if command not in _COMMANDS:
            raise MindreadError(f'Send an object like {{"command": "suggest"}}. The commands are {listed(_COMMANDS)}.')
        signature = inspect.signature(getattr(self, command))
        try:
            signature.bind(**arguments)
        except TypeError as error:
            fields = listed(signature.parameters) or "none"
            raise MindreadError(f"{command} was refused: {error}. Its fields are {fields}.") from None
        return command, arguments

    def _learn(self, trial: Trials, response: Response) -> bool:
        """Whether the response could be used. Time-outs cannot, nor estimates that the model has no place for."""
        self.n_trials, self._last_shown = self.n_trials + 1, trial.stimuli[0, -1]
        space = self.live.setup.space
        if response is None:
            return False
        if isinstance(response, float) and (
            (space.log_scale and response <= 0) or abs(space.to_model(np.array([response]))) > _FARTHEST_ESTIMATE
        ):
            return False
        self.live.observe(trial, response)
        return True

    def _shown(self, positions: np.ndarray) -> Trials:
        """These candidates as they would be shown now. In one-back, a pair begins with the last stimulus."""
        candidates = self._candidates[positions]
        if candidates.task.name == "one-back" and self._last_shown is not None:
            candidates.stimuli[:, 0] = self._last_shown
        return candidates

    def _positions(self, field: str, given: Any) -> np.ndarray:
        numbers = _numbers(given).ravel()
        if not len(numbers) or not np.isin(numbers, self._numbers).all():
            span = f"{self._numbers.min()} to {self._numbers.max()}"
            raise MindreadError(f"{field} is {quoted(given)}. Give the numbers of candidates, which run from {span}.")
        return np.flatnonzero(np.isin(self._numbers, numbers))

    def _stimuli(self, given: Any) -> np.ndarray:
        space, shape, stimuli = self.live.setup.space, self._candidates.stimuli.shape[1:], _numbers(given)
        # MATLAB writes a matrix with one row or one column as a plain list.
        if stimuli.squeeze().shape != np.empty(shape).squeeze().shape or not np.isfinite(stimuli).all():
            raise MindreadError(
                f"stimuli is {quoted(given)}. Give {shape[0]} lists, each with a number for {listed(space.features)}."
            )
        stimuli = stimuli.reshape(shape)
        if np.abs(space.to_model(stimuli)).max() > _FARTHEST_STIMULUS:
            raise MindreadError(f"stimuli is {quoted(given)}, far outside the bounds. Check the units.")
        return stimuli

    def _levels(self, given: Any) -> np.ndarray:
        known, shape = self.live.setup.noise_levels, np.shape(self._candidates.noise_level)[1:]  # type: ignore[arg-type]
        labels = [known[known.position(it, "noise level")] for it in (given if isinstance(given, list) else [given])]
        if len(labels) != np.prod(shape):
            raise MindreadError(f"noise_level is {quoted(given)}, but a trial has {np.prod(shape):.0f}.")
        return np.array(labels, object).reshape(1, *shape)

    def _response(self, given: Any) -> Response:
        if isinstance(given, list) and len(given) <= 1:  # as PsychoPy lists the keys, and MATLAB writes nothing
            given = given[0] if given else None
        return responses_in(read_table([{"trial": 1, "response": given}]), self._candidates)[0]


def _numbers(given: Any) -> np.ndarray:
    """Nested lists of numbers as an array, and anything else as NaN."""
    try:
        return np.array(given, float)
    except (TypeError, ValueError, OverflowError):
        return np.array(np.nan)
