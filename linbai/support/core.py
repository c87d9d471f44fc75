"""The public names that live in the designs and theory packages."""

from designs import (
    Certificate,
    CertificationError,
    Design,
    NotEstimableError,
    NumericalError,
    RankWarning,
    efficiency,
    evaluate_design,
    g_design,
    minimax_design,
    optimal_design,
    xy_design,
)
from theory.complexities import Hardness, TieError, hardness, iota_star, iota_xy, rho_star
from theory.instance import Instance
from theory.misspecification import ChebyshevFit, gamma, misspecification, rho_tilde, sufficient_dim
from theory.problem import Problem
