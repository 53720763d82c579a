import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="session")
def simulate():
    """The benchmarks' cohorts."""
    files = "populations/problems.py", "designs/problems.py"
    return SimpleNamespace(
        **{k: v for file in files for k, v in runpy.run_path(str(BENCHMARKS / file)).items()}
    )
