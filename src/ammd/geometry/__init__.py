"""Fitting a kernel to pooled points. Nothing here sees a label."""
