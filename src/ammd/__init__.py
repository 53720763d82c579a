"""Compare point clouds: whether they differ, how much, and where."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi and load on first use, so each call imports only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
