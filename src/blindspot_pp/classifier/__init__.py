"""Models that say which observations are blind spots: the paper's forest, and our detector."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
