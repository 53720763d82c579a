import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the checkout."""
    if not SHARED.is_dir():
        absent = pytest.fail if os.environ.get("AMMD_REQUIRE_SHARED") else pytest.skip
        absent("needs the public data in ../shared")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(0)
