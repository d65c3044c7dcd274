"""Learns from what the items look like: their features, or a model's predictions.

What needs scikit-learn is exported lazily, so that other fits do not load it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
