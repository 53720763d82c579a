"""Whole jobs, from files to results: the readers, the statistics and the outputs joined."""
