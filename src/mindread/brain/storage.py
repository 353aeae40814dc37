"""Opening a saved brain result."""

from mindread.brain.result import BrainResult
from mindread.files.store import Stored


def from_stored(stored: Stored) -> BrainResult:
    return BrainResult.from_stored(stored, "")
