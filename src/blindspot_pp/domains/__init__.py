"""Finite tasks as arrays, the ways to solve them, and the built-in games."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
