"""Reads the files that people have, and writes tables that they can open.

A file becomes a `Sheet` (`sources`), a format maps the sheet to `Responses` (`formats`), those of
several files are joined (`combining`), and one reader turns them into `Labels` (`counting`).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
