"""Reads the files that people have, and writes tables that they can open.

A file becomes a `Sheet` (`containers`), a format maps the sheet to `Responses` (`layouts` and
`exports`), and those of several files are joined and turned into `Labels` (`cleaning`).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
