"""Each table and figure of the two papers, as a function that returns xarray."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
