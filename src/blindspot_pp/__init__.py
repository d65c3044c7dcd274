"""Turn noisy labels into answers people can trust, and find where an agent is blind."""

import lazy_loader

# The exports are listed in __init__.pyi and load on first use, so importing costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
