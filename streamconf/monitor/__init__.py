"""The engine's front door. Connectors import what __init__.pyi names, and nothing below it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
