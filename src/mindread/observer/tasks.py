"""Tasks as data: each hypothesis says which stimuli share a source, and where each source was drawn from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mindread.runtime.errors import MindreadError

UNIFORM = "uniform"
CHOICE, ESTIMATION, COMPARISON = KINDS = "choice", "estimation", "comparison"
_SOURCE = re.compile(r"\s*\{\s*(\d+(?:\s*,\s*\d+)*)\s*\}\s*~\s*(\w+)\s*,?\s*")


class Source(NamedTuple):
    """One hidden object, seen through noise as the stimuli at these positions (from 0)."""

    stimuli: tuple[int, ...]
    distribution: str


Hypothesis = tuple[Source, ...]


@dataclass(frozen=True)
class Task:
    """A task of your own, declared by what each response claims about the stimuli.

    The built-in tasks need only their names.

    Parameters
    ----------
    name : str
        What reports call the task.
    hypotheses : list of str
        For each response, in order, what it claims. "{1}~P" says that stimulus 1 was drawn from the distribution P.
        "{1,2}~P" says that stimuli 1 and 2 are one object, seen twice. Each hypothesis names every stimulus once.
        Every distribution is inferred except "uniform", which is flat over the bounds.

        To use any text as a distribution's name, write the hypothesis as a list of pairs such as `((0, 1), "P")`.
        There the stimuli count from 0.
    kind : {"choice", "estimation", "comparison"}, default "choice"
        Leave this as it is. The other two are the built-in tasks of those names, which take no hypotheses.

    Examples
    --------
    This declares the built-in "discrimination" again.

    >>> import mindread as mr
    >>> task = mr.Task("same or different", ["{1,2}~P", "{1}~P {2}~P"])
    >>> task.n_stimuli, task.n_responses, task.distributions
    (2, 2, ('P',))
    """

    name: str
    hypotheses: tuple[Hypothesis, ...]
    kind: str

    def __init__(
        self, name: str, hypotheses: Sequence[str | Sequence[tuple[Sequence[int], str]]], kind: str = CHOICE
    ) -> None:
        if kind not in KINDS:
            raise MindreadError(f'Task "{name}" is of kind "{kind}". Choose one of: {", ".join(KINDS)}.')
        object.__setattr__(self, "kind", kind)
        if kind != CHOICE:
            fixed = ["{1}~P"] if kind == ESTIMATION else ["{1}~P {2}~P"] * 2
            vars(self).update(name=name, hypotheses=tuple(_parse(name, each) for each in fixed))
            return
        if isinstance(hypotheses, str) or len(hypotheses) < 2:
            raise MindreadError(f'Task "{name}" needs a list of at least two hypotheses, one for each response.')
        if isinstance(hypotheses, set | frozenset):
            raise MindreadError(f'Task "{name}" needs a list of hypotheses in the order of the responses, not a set.')
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "hypotheses", tuple(_parse(name, hypothesis) for hypothesis in hypotheses))
        for number, hypothesis in enumerate(self.hypotheses, 1):
            if sorted(at for source in hypothesis for at in source.stimuli) != list(range(self.n_stimuli)):
                raise MindreadError(
                    f'Task "{name}", hypothesis {number}: name each of the stimuli 1 to {self.n_stimuli} exactly once.'
                )
        if len(set(self.hypotheses)) < len(self.hypotheses):
            raise MindreadError(f'Task "{name}" states one hypothesis twice. Give each response its own.')
        if not self.distributions:
            raise MindreadError(f'Task "{name}" has nothing to infer. Draw a source from a distribution such as P.')

    @property
    def n_stimuli(self) -> int:
        """How many stimuli a trial has."""
        return max(sum(len(source.stimuli) for source in hypothesis) for hypothesis in self.hypotheses)

    @property
    def n_responses(self) -> int:
        """How many responses there are to choose from."""
        return len(self.hypotheses)

    @property
    def is_estimation(self) -> bool:
        """Whether the response is a number."""
        return self.kind == ESTIMATION

    @property
    def sources(self) -> tuple[Source, ...]:
        """Internal: the distinct sources, in order of first mention."""
        return tuple(dict.fromkeys(source for hypothesis in self.hypotheses for source in hypothesis))

    @property
    def distributions(self) -> tuple[str, ...]:
        """The distributions to infer, in order of first mention."""
        return tuple(dict.fromkeys(source.distribution for source in self.sources if source.distribution != UNIFORM))

    @property
    def shares_sources(self) -> bool:
        """Whether two stimuli can be one object. Only then do choices tell noise from the distribution's width."""
        return any(len(source.stimuli) > 1 for source in self.sources)

    def as_json(self) -> dict[str, object]:
        """Write the task as plain values.

        Returns
        -------
        dict
            The arguments that declare it, which JSON can hold.
        """
        hypotheses = [[[list(source.stimuli), source.distribution] for source in each] for each in self.hypotheses]
        return {"name": self.name, "hypotheses": hypotheses} | ({} if self.kind == CHOICE else {"kind": self.kind})


def _parse(task: str, hypothesis: str | Sequence[tuple[Sequence[int], str]]) -> Hypothesis:
    if isinstance(hypothesis, str):
        if _SOURCE.sub("", hypothesis) or not hypothesis:
            raise MindreadError(f'Task "{task}": cannot read "{hypothesis}". Write sources like "{{1,2}}~P {{3}}~Q".')
        hypothesis = [([int(at) - 1 for at in seen.split(",")], name) for seen, name in _SOURCE.findall(hypothesis)]
    return tuple(sorted(Source(tuple(sorted(stimuli)), distribution) for stimuli, distribution in hypothesis))


def _one_stands_out(n: int, it: str, others: str) -> list[list[Source]]:
    return [[Source((at,), it if at == chosen else others) for at in range(n)] for chosen in range(n)]


def _odd_one_out(n: int) -> list[list[Source]]:
    return [[Source((odd,), "P"), Source(tuple(at for at in range(n) if at != odd), "P")] for odd in range(n)]


def _match_to_sample(n: int) -> list[list[Source]]:
    options = range(1, n)
    return [[Source((0, match), "P"), *(Source((at,), "P") for at in options if at != match)] for match in options]


# Each built-in task: the fewest stimuli it takes, and its hypotheses for n stimuli and the given responses.
_BUILT_IN: dict[str, tuple[int, Callable[[int, Sequence[str]], Sequence]]] = {
    "discrimination": (2, lambda n, responses: ["{1,2}~P", "{1}~P {2}~P"]),
    "one-back": (2, lambda n, responses: ["{1,2}~P", "{1}~P {2}~P"]),
    "preference": (2, lambda n, responses: _one_stands_out(n, "P", UNIFORM)),
    "preference-inferred-q": (2, lambda n, responses: _one_stands_out(n, "P", "Q")),
    "membership": (1, lambda n, responses: ["{1}~P", "{1}~uniform"]),
    "categorisation": (1, lambda n, responses: [[Source((0,), response)] for response in responses or ("1", "2")]),
    "odd-one-out": (3, lambda n, responses: _odd_one_out(n)),
    "match-to-sample": (3, lambda n, responses: _match_to_sample(n)),
}
CHOICE_NAMES = tuple(_BUILT_IN)
TASK_NAMES = (*CHOICE_NAMES, ESTIMATION, COMPARISON)


def resolve_task(task: str | Task, n_stimuli: int | None = None, responses: Sequence[str] = ()) -> Task:
    """The task of this name, checked against the number of stimuli in a trial and the responses, where known.

    A one-back trial has two stimuli here: the one before, and the current one.
    """
    if isinstance(task, str):
        name = task.strip().lower().replace("categoriz", "categoris")
        if name not in TASK_NAMES:
            raise MindreadError(f'There is no task "{task}". Choose one of: {", ".join(TASK_NAMES)}.')
        if name in _BUILT_IN:
            fewest, declare = _BUILT_IN[name]
            task = Task(name, declare(max(n_stimuli or 0, fewest), responses))
        else:
            task = Task(name, (), name)
    if task.kind == ESTIMATION and responses:
        raise MindreadError("In estimation the response is a number, so there are no responses to list.")
    if n_stimuli not in (None, task.n_stimuli):
        raise MindreadError(
            f'Task "{task.name}" takes {task.n_stimuli} stimuli a trial, not {n_stimuli}. '
            "Give one entry for each stimulus, and list the features of a stimulus within its entry."
        )
    if responses and len(responses) != task.n_responses:
        hint = (
            ' If the other is no key press, list it as "none".' if (len(responses), task.n_responses) == (1, 2) else ""
        )
        raise MindreadError(
            f'Task "{task.name}" has {task.n_responses} responses, but {len(responses)} are listed: '
            f"{', '.join(responses)}.{hint}"
        )
    return task
