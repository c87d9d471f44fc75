# The public names. `lazy_loader` reads this file, and "x as x" exports x to type checkers.
from . import (
    algorithms as algorithms,
    bounds as bounds,
    instances as instances,
    plots as plots,
    questions as questions,
)
from .analysis.finished import analyze as analyze
from .analysis.result import Analysis as Analysis
from .exact.design import exact_design as exact_design
from .exact.factors import Between as Between
from .exact.result import ExactDesign as ExactDesign
from .live.experiment import Experiment as Experiment
from .live.status import Status as Status
from .models.fit import Fit as Fit, fit as fit
from .planning.planner import plan as plan
from .planning.profile import (
    alternatives as alternatives,
    characteristic_time as characteristic_time,
    complexity as complexity,
    gaussian_width as gaussian_width,
)
from .planning.result import Plan as Plan
from .protocol.conduct import Conduct as Conduct
from .protocol.context import Context as Context
from .protocol.messages import Batch as Batch, Observation as Observation
from .protocol.promise import Promise as Promise
from .protocol.resampler import Resampler as Resampler
from .reproduction.experiments import reproduce as reproduce
from .reproduction.result import Reproduction as Reproduction
from .search.find_best import find_best as find_best
from .simulation.contract import ContractError as ContractError, check_algorithm as check_algorithm
from .simulation.simulate import simulate as simulate, sweep as sweep
from .simulation.summary import Summary as Summary, summarize as summarize
from .simulation.trace import Run as Run, run as run
from .studies.build import from_table as from_table
from .studies.study import Study as Study
from .support.checks import StudyWarning as StudyWarning
from .support.core import (
    Alternatives as Alternatives,
    Certificate as Certificate,
    CertificationError as CertificationError,
    ChebyshevFit as ChebyshevFit,
    Design as Design,
    GaussianWidth as GaussianWidth,
    Gradient as Gradient,
    Hardness as Hardness,
    Instance as Instance,
    Interval as Interval,
    NotEstimableError as NotEstimableError,
    NumericalError as NumericalError,
    Problem as Problem,
    Proof as Proof,
    RankWarning as RankWarning,
    TieError as TieError,
    check_proof as check_proof,
    efficiency as efficiency,
    evaluate_design as evaluate_design,
    g_design as g_design,
    gamma as gamma,
    hardness as hardness,
    iota_star as iota_star,
    iota_xy as iota_xy,
    maximum as maximum,
    minimax_design as minimax_design,
    minimum as minimum,
    misspecification as misspecification,
    optimal_design as optimal_design,
    rho_star as rho_star,
    rho_star_gradient as rho_star_gradient,
    rho_tilde as rho_tilde,
    sufficient_dim as sufficient_dim,
    xy_design as xy_design,
)
from .support.names import Math as Math
from .support.storage import DamagedFileError as DamagedFileError
from .verification.extremal import Extremum as Extremum, extremal as extremal
from .verification.falsify import falsify as falsify
from .verification.verify import (
    CLAIMS as CLAIMS,
    Finding as Finding,
    Verification as Verification,
    verify as verify,
)

__version__: str
