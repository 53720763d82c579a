"""Affinities between points and references, and their sums."""
