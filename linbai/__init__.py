"""Best-arm identification in linear bandits: certified designs, complexities and budgets.

The public names are listed in ``__init__.pyi``. Each loads on first use, so that the command line
starts at once.
"""

from importlib.util import find_spec
from pathlib import Path

import lazy_loader

from linbai.support.version import VERSION

__version__ = VERSION


def _refuse_shadowed_packages() -> None:
    """Name a user's own ``designs`` or ``theory`` that would be imported in place of ours."""
    for name in ("designs", "theory"):
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != _HOME / name:
            raise ImportError(
                f"{spec.origin} hides linbai's own package {name!r}. Rename it, or run from "
                "another folder."
            )


_HOME = Path(__file__).resolve().parent.parent
_refuse_shadowed_packages()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
