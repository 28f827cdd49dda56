"""Gradient-descent experiments that end in a verdict."""

from lazy_loader import attach_stub

# The names in __init__.pyi are imported when they are first used, so that commands start at once.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
