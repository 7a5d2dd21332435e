"""Every construction of the two source papers, by name. docs/paper.md maps them to the text."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
