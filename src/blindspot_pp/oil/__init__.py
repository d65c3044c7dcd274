"""The oracle in the loop: exact evaluation, and asking for help in a Gymnasium environment."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
