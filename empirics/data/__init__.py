"""Data to train on: users' files, splits of real images, and Gaussian mixtures."""

import lazy_loader

# The public names are listed in __init__.pyi, and each imports its module on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
