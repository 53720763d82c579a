"""Permutation tests on units that each have an embedding: rows, blocks of rows, or subjects."""
