"""The public names that live in the designs and theory packages."""

from designs import (
    Certificate,
    CertificationError,
    Design,
    Interval,
    NotEstimableError,
    NumericalError,
    Proof,
    RankWarning,
    check_proof,
    efficiency,
    evaluate_design,
    g_design,
    maximum,
    minimax_design,
    minimum,
    optimal_design,
    xy_design,
)
from theory.complexities import Hardness, TieError, hardness, iota_star, iota_xy, rho_star
from theory.gaussian_width import GaussianWidth
from theory.instance import Instance
from theory.misspecification import ChebyshevFit, gamma, misspecification, rho_tilde, sufficient_dim
from theory.problem import Problem
from theory.sensitivity import Alternatives, Gradient, rho_star_gradient
