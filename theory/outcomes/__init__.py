"""Outcome models, one to a file. Exporting one makes its name a choice of ``rewards=``."""

from theory.outcomes.base import OutcomeModel as OutcomeModel
from theory.outcomes.bernoulli import Bernoulli
from theory.outcomes.gaussian import Gaussian
from theory.outcomes.rates import Binomial, Poisson

__all__ = ["Bernoulli", "Binomial", "Gaussian", "Poisson"]
