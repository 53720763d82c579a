"""Tests in which rows, or stretches of a series, are the units."""
