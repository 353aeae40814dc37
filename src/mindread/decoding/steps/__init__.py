"""What is learned on a fold's training rows and then applied to all of them. A new step is a file, listed here."""

from mindread.decoding.steps.base import FoldModality, Step
from mindread.decoding.steps.impute import Impute
from mindread.decoding.steps.remove_confounds import RemoveConfounds
from mindread.decoding.steps.standardise import Standardise

__all__ = ["FoldModality", "Step", "steps_for"]


def steps_for(standardise: bool, incomplete: bool = False) -> tuple[Step, ...]:
    wanted = [(Standardise(), standardise), (Impute(), incomplete), (RemoveConfounds(), True)]
    return tuple(step for step, needed in wanted if needed)
