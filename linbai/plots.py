"""Plots. Each takes an optional Matplotlib ``ax``, and returns the one that it drew on."""

from linbai.reporting.plots import *  # noqa: F403
from linbai.reporting.plots import __all__ as __all__
