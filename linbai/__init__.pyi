from . import algorithms, bounds, instances, plots
from ._core import (
    Certificate,
    CertificationError,
    ChebyshevFit,
    Design,
    Hardness,
    Instance,
    NotEstimableError,
    Problem,
    RankWarning,
    TieError,
    evaluate_design,
    g_design,
    gamma,
    hardness,
    iota_star,
    iota_xy,
    minimax_design,
    misspecification,
    rho_star,
    rho_tilde,
    sufficient_dim,
    xy_design,
)
from .live.experiment import Experiment
from .live.status import Status
from .planning.planner import plan
from .planning.result import Plan
from .profile import complexity
from .protocol.context import Context
from .protocol.messages import Batch, Observation
from .reproduction.experiments import reproduce
from .reproduction.result import Reproduction
from .simulation.contract import ContractError, check_algorithm
from .simulation.rewards import Resampler
from .simulation.simulate import simulate, sweep
from .simulation.summary import Summary, summarize
from .simulation.trace import Run, run
from .storage import DamagedFileError
from .tables.build import from_table
from .tables.cells import StudyWarning
from .tables.study import Study
from .verification.falsify import falsify
from .verification.verify import CLAIMS, Finding, Verification, verify

__version__: str

__all__ = [
    "CLAIMS",
    "Batch",
    "Certificate",
    "CertificationError",
    "ChebyshevFit",
    "Context",
    "ContractError",
    "DamagedFileError",
    "Design",
    "Experiment",
    "Finding",
    "Hardness",
    "Instance",
    "NotEstimableError",
    "Observation",
    "Plan",
    "Problem",
    "RankWarning",
    "Reproduction",
    "Resampler",
    "Run",
    "Status",
    "Study",
    "StudyWarning",
    "Summary",
    "TieError",
    "Verification",
    "algorithms",
    "bounds",
    "check_algorithm",
    "complexity",
    "evaluate_design",
    "falsify",
    "from_table",
    "g_design",
    "gamma",
    "hardness",
    "instances",
    "iota_star",
    "iota_xy",
    "minimax_design",
    "misspecification",
    "plan",
    "plots",
    "reproduce",
    "rho_star",
    "rho_tilde",
    "run",
    "simulate",
    "sufficient_dim",
    "summarize",
    "sweep",
    "verify",
    "xy_design",
]
