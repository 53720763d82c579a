"""Adjusting p-values of tests that share no permutations. SciPy's own would cost a slow import."""

import numpy as np


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Family-wise p-values."""
    ascending = np.argsort(pvalues)
    adjusted = np.empty(len(pvalues))
    adjusted[ascending] = np.maximum.accumulate(pvalues[ascending] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)


def false_discovery_rates(pvalues: np.ndarray) -> np.ndarray:
    """The adjusted p-values of Benjamini and Hochberg."""
    descending = np.argsort(pvalues)[::-1]
    adjusted = np.empty(len(pvalues))
    rates = pvalues[descending] * len(pvalues) / np.arange(len(pvalues), 0, -1)
    adjusted[descending] = np.minimum.accumulate(rates)
    return adjusted
