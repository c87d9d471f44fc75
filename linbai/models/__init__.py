"""Runs in, a fit out. All fitting is done here, and these names are its common ground."""

from linbai.models.base import Estimates, Model
from linbai.models.factor_model import FactorEstimates, FactorModel
from linbai.models.fit import Fit, covers, fit_runs, standardise
from linbai.models.layout import Layout
from linbai.models.linear import LinearEstimates, LinearModel
from linbai.models.linearising import linearised
from linbai.models.regression import Regression
from linbai.models.runs import PILOT, REPEATED, Runs
from linbai.models.scatter import Scatter
from linbai.models.wider.examination import Examination
from linbai.models.wider.kriging import TooWideError, WideEstimates
