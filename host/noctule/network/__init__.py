"""The host's side of the network: reading nodes, finding them, and pairing with them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
