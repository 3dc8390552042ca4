"""Captures: writing them, checking them, and deciding when they begin and end."""

import lazy_loader

# Lazy, so that a reader of manifests does not load the network code.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
