"""Matplotlib figures of results. Nothing here computes a statistic."""

from ammd.plot.cohort import plot_study
from ammd.plot.samples import plot_test

__all__ = ["plot_study", "plot_test"]
