"""The options that say how a stimulus becomes a percept, and a percept an estimate."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from mindread.observer.tasks import CHOICE, Task
from mindread.runtime.errors import MindreadError

PERCEPTS = ("exact", "noisy")
RULES = ("mean", "median", "softmax")
ENCODINGS = ("even", "efficient", "free")
MEAN, MEDIAN, SOFTMAX = range(3)
EVEN, EFFICIENT, FREE = range(3)


@dataclass(frozen=True)
class Perception:
    percept: str = "exact"
    """In choices among hypotheses. Estimation and comparison are always noisy."""
    rule: str = "mean"
    encoding: str = "even"

    @classmethod
    def of(
        cls, tasks: Sequence[Task], percept: str | None = None, rule: str = "mean", encoding: str = "even"
    ) -> "Perception":
        """By default percepts are exact if there is any choice among hypotheses."""
        default = "exact" if not tasks or any(task.kind == CHOICE for task in tasks) else "noisy"
        return cls(default if percept is None else percept, rule, encoding)

    def __post_init__(self) -> None:
        for option, allowed in zip(fields(self), (PERCEPTS, RULES, ENCODINGS), strict=True):
            if not isinstance(given := getattr(self, option.name), str) or given not in allowed:
                raise MindreadError(f'{option.name} is "{given}". Choose one of: {", ".join(allowed)}.')
