import numpy as np
import pytest


@pytest.fixture
def arc(rng):
    """Draws n points around a quarter circle."""

    def draw(n, radius=1.0):
        angle = rng.random(n) * np.pi / 2
        return radius * np.c_[np.cos(angle), np.sin(angle)] + 0.02 * rng.standard_normal((n, 2))

    return draw
