"""Clouds of rows, the kinds of their columns, and the steps that prepare rows for a test."""
