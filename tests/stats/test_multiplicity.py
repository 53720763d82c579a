import numpy as np
from scipy import stats

from ammd.stats.multiplicity import false_discovery_rates


def test_false_discovery_rates_match_scipy(rng):
    pvalues = rng.random(50).round(2) ** 3
    np.testing.assert_allclose(false_discovery_rates(pvalues), stats.false_discovery_control(pvalues))
