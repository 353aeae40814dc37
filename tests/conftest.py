import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which is not part of the project."""
    if not os.environ.get("MINDREAD_SHARED"):
        pytest.skip("MINDREAD_SHARED is not set")
    return Path(os.environ["MINDREAD_SHARED"])
