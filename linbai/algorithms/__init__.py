"""The algorithms. Each is a frozen dataclass of settings, run by `linbai.simulate` or live.

They are listed in ``__init__.pyi``, and each loads on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
