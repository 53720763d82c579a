"""Matplotlib figures of results. Nothing here computes a statistic."""

import lazy_loader

# Lazily, because the reports use `content` and must not wait for Matplotlib to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
