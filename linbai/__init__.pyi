from . import algorithms, bounds, instances, plots, questions
from .analysis.finished import analyze
from .analysis.result import Analysis
from .inference.fit import Fit, fit
from .live.experiment import Experiment
from .live.status import Status
from .planning.planner import plan
from .planning.profile import characteristic_time, complexity
from .planning.result import Plan
from .protocol.conduct import Conduct
from .protocol.context import Context
from .protocol.messages import Batch, Observation
from .protocol.promise import Promise
from .protocol.resampler import Resampler
from .reproduction.experiments import reproduce
from .reproduction.result import Reproduction
from .simulation.contract import ContractError, check_algorithm
from .simulation.simulate import simulate, sweep
from .simulation.summary import Summary, summarize
from .simulation.trace import Run, run
from .studies.build import from_table
from .studies.study import Study
from .support.checks import StudyWarning
from .support.core import (
    Certificate,
    CertificationError,
    ChebyshevFit,
    Design,
    Hardness,
    Instance,
    NotEstimableError,
    NumericalError,
    Problem,
    RankWarning,
    TieError,
    efficiency,
    evaluate_design,
    g_design,
    gamma,
    hardness,
    iota_star,
    iota_xy,
    minimax_design,
    misspecification,
    optimal_design,
    rho_star,
    rho_tilde,
    sufficient_dim,
    xy_design,
)
from .support.storage import DamagedFileError
from .verification.falsify import falsify
from .verification.verify import CLAIMS, Finding, Verification, verify

__version__: str

__all__ = [
    "CLAIMS",
    "Analysis",
    "Batch",
    "Certificate",
    "CertificationError",
    "ChebyshevFit",
    "Conduct",
    "Context",
    "ContractError",
    "DamagedFileError",
    "Design",
    "Experiment",
    "Finding",
    "Fit",
    "Hardness",
    "Instance",
    "NotEstimableError",
    "NumericalError",
    "Observation",
    "Plan",
    "Problem",
    "Promise",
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
    "analyze",
    "bounds",
    "characteristic_time",
    "check_algorithm",
    "complexity",
    "efficiency",
    "evaluate_design",
    "falsify",
    "fit",
    "from_table",
    "g_design",
    "gamma",
    "hardness",
    "instances",
    "iota_star",
    "iota_xy",
    "minimax_design",
    "misspecification",
    "optimal_design",
    "plan",
    "plots",
    "questions",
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
