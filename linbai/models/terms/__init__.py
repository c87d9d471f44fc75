"""Terms of the covariance, a kind to a file. Exporting one lets a journal name it."""

from linbai.models.terms.base import Term as Term
from linbai.models.terms.groups import Groups
from linbai.models.terms.nuisance import Blocks, Covariate, Level, Shifts

__all__ = ["Blocks", "Covariate", "Groups", "Level", "Shifts"]
