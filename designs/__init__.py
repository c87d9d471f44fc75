"""Certified optimal designs: arms and directions in; weights, a proof and whole runs out.

Internal to linbai, which exports the public names.
"""

from designs.certificate import Certificate
from designs.design import Design
from designs.errors import CertificationError, NotEstimableError, RankWarning
from designs.solve import evaluate_design, g_design, minimax_design, xy_at_most, xy_design

__all__ = [
    "Certificate",
    "CertificationError",
    "Design",
    "NotEstimableError",
    "RankWarning",
    "evaluate_design",
    "g_design",
    "minimax_design",
    "xy_at_most",
    "xy_design",
]
