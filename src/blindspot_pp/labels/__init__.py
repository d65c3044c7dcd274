"""`Labels`, the one encoded table, and the ways to build it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
