"""Infer mental distributions from choices, and groups from brain images, with honest probabilities.

`__init__.pyi` lists the public names. Each loads on first use, so that importing the package is instant.
"""

from importlib.metadata import version

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version(__name__)
