"""Kinds of noise, one to a file. Exporting one lets a journal name it."""

from theory.noise.base import Noise as Noise
from theory.noise.bounded import Bounded
from theory.noise.estimated import Estimated
from theory.noise.known import Known
from theory.noise.proportions import Proportions
from theory.noise.rates import Rates
from theory.noise.unknown import Unknown

__all__ = ["Bounded", "Estimated", "Known", "Proportions", "Rates", "Unknown"]
