"""Calibrated prediction intervals for regression models in production."""

import lazy_loader

# The names in __init__.pyi load on first use, because importing numba takes most of a start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
