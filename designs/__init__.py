"""Certified optimal designs: arms and directions in; weights, a proof and whole runs out.

This is the front door: `linbai` imports these names, and none of the modules behind them. It is
internal to linbai, which exports the public names.
"""

from designs.certificate import Certificate
from designs.certify import check_solver
from designs.checks import (
    MAX_COLUMNS,
    MAX_ENTRIES,
    MAX_ROWS,
    MAX_RUNS,
    Floats,
    Ints,
    as_count,
    as_matrix,
    as_positive,
    as_probability,
    as_scale,
    as_vector,
    check_size,
    read_only,
)
from designs.criteria import CRITERIA
from designs.design import Design
from designs.errors import CertificationError, NotEstimableError, NumericalError, RankWarning
from designs.guard import call_users, disown, numerics
from designs.information import Information, orthonormal_columns, rank_of
from designs.interval import Bracketed, Interval, maximum, minimum
from designs.linalg import largest, pivots, quick_inverse_root, squared_norms
from designs.optimal import OptimalDesign, certified, efficiency, optimal_design, rated
from designs.options import task_of
from designs.proof_checker import Proof, check_proof
from designs.rounding.apportionment import apportion
from designs.rounding.blocks import arrange_in_blocks, resolvable
from designs.solve import (
    THRESHOLD_TOLERANCE,
    adopt_design,
    evaluate_design,
    g_design,
    minimax_design,
    rough_xy_bracket,
    xy_at_most,
    xy_design,
)
from designs.task import Task
from designs.variances import Variances
from designs.watching import watched_by
